"""The one batch type: flat columns and offsets, with no padding."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Targets:
    """What happened from the cut on, for B examples and S sources."""

    source: Tensor  # [B] the place of the next event's source
    codes: dict[str, Tensor]  # [B, S] each label of each source's own next event; 0 if none


@dataclass(frozen=True)
class Batch:
    """B examples of K sequences each, with N events in all.

    Sequence k of example b is `offsets[b * K + k]` to the next offset, oldest event first.
    """

    offsets: Tensor  # [B * K + 1]
    sequences: int  # K
    codes: dict[str, Tensor]  # [N] each label's vocabulary code
    ages: Tensor  # [N] days before the cutoff
    targets: Targets | None = None
    future: "Batch | None" = None  # events from the cut on, if the view asks for them
    numbers: dict[str, Tensor] = field(default_factory=dict)  # [N] each, if the view has any
    facts: dict[str, Tensor] = field(default_factory=dict)  # [B] each, such as a label

    def __len__(self) -> int:
        return self.size

    @property
    def size(self) -> int:
        """B. Unlike `len`, it stays variable in an exported graph."""
        return (self.offsets.shape[0] - 1) // self.sequences

    @property
    def owners(self) -> Tensor:
        """[N]: the sequence that each event is in."""
        return torch.repeat_interleave(self.offsets.diff())

    @property
    def positions(self) -> Tensor:
        """[N]: each event's place in its sequence, from 1 at the newest."""
        events = torch.arange(len(self.ages), device=self.ages.device)
        return self.offsets[self.owners + 1] - events

    def sequence(self, k: int) -> "Batch":
        """Sequence k of every example."""
        kept = self.where(self.owners % self.sequences == k)
        return replace(kept, offsets=kept.offsets[:: self.sequences], sequences=1)

    def where(self, keep: Tensor) -> "Batch":
        """The marked events, without targets."""
        offsets = F.pad(keep.cumsum(0), (1, 0))[self.offsets]
        codes = {label: column[keep] for label, column in self.codes.items()}
        numbers = {name: column[keep] for name, column in self.numbers.items()}
        return Batch(offsets, self.sequences, codes, self.ages[keep], numbers=numbers)

    def to(self, device: torch.device) -> "Batch":
        def move(codes: dict[str, Tensor]) -> dict[str, Tensor]:
            return {label: column.to(device) for label, column in codes.items()}

        return Batch(
            self.offsets.to(device),
            self.sequences,
            move(self.codes),
            self.ages.to(device),
            self.targets and Targets(self.targets.source.to(device), move(self.targets.codes)),
            self.future and self.future.to(device),
            move(self.numbers),
            move(self.facts),
        )

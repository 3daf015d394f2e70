"""The one batch type: flat columns and offsets, with no padding."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

NO_SOURCE = -1  # of the next event, after a calendar cutoff that none follows


def segment_ids_of(offsets: Tensor, rows: int) -> Tensor:
    """[rows]: the range that each is in. As `repeat_interleave`, but it also exports to ONNX."""
    ends = offsets.new_zeros(rows + 1).scatter_add_(0, offsets[1:], torch.ones_like(offsets[1:]))
    return ends.cumsum(0)[:rows]


@dataclass(frozen=True)
class Targets:
    """What happened from the cut on, for B examples and S sources."""

    source: Tensor  # [B] the index of the next event's source, or NO_SOURCE
    codes: dict[str, Tensor]  # [B, S] each field of each source's own next event; 0 if none


@dataclass(frozen=True)
class Batch:
    """B examples of K sequences each, with N events in all.

    Sequence k of example b is `offsets[b * K + k]` to the next offset, oldest event first.
    """

    offsets: Tensor  # [B * K + 1]
    sequences: int  # K
    codes: dict[str, Tensor]  # [N] each field's vocabulary code
    ages: Tensor  # [N] days before the cutoff
    targets: Targets | None = None
    future: "Batch | None" = None  # events from the cut on, if the view asks for them
    numeric: dict[str, Tensor] = field(default_factory=dict)  # [N] each, if the view has any
    metadata: dict[str, Tensor] = field(default_factory=dict)  # [B] each, such as a label

    def __len__(self) -> int:
        return self.size

    @property
    def size(self) -> int:
        """B. Unlike `len`, it stays variable in an exported graph."""
        return (self.offsets.shape[0] - 1) // self.sequences

    @cached_property
    def rows(self) -> Tensor:
        return torch.arange(self.ages.shape[0], device=self.ages.device)

    @cached_property
    def segment_ids(self) -> Tensor:
        """[N]: the sequence that each event is in."""
        return segment_ids_of(self.offsets, self.ages.shape[0])

    @property
    def positions(self) -> Tensor:
        """[N]: each event's index in its sequence, from 1 at the newest."""
        return self.offsets[self.segment_ids + 1] - self.rows

    def sequence(self, k: int, last: int | None = None) -> "Batch":
        """Sequence k of every example, with those up to `last` joined on."""
        index = self.segment_ids % self.sequences
        kept = self.where((index >= k) & (index <= (last or k)))
        return replace(kept, offsets=kept.offsets[:: self.sequences], sequences=1)

    def where(self, keep: Tensor) -> "Batch":
        """The marked events, without targets."""
        offsets = F.pad(keep.long().cumsum(0), (1, 0))[self.offsets]
        kept = keep.nonzero()[:, 0]
        codes = {name: column[kept] for name, column in self.codes.items()}
        numeric = {name: column[kept] for name, column in self.numeric.items()}
        return Batch(offsets, self.sequences, codes, self.ages[kept], numeric=numeric)

    def to(self, device: torch.device) -> "Batch":
        def move(codes: dict[str, Tensor]) -> dict[str, Tensor]:
            return {name: column.to(device) for name, column in codes.items()}

        return Batch(
            self.offsets.to(device),
            self.sequences,
            move(self.codes),
            self.ages.to(device),
            self.targets and Targets(self.targets.source.to(device), move(self.targets.codes)),
            self.future and self.future.to(device),
            move(self.numeric),
            move(self.metadata),
        )

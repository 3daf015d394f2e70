"""The one batch type: flat columns and offsets, with no padding."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class View:
    """How a method wants a history laid out."""

    length: int  # the newest events kept in each sequence
    by_source: bool  # a sequence for each source, or one for all of them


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
    targets: Targets | None = None

    def __len__(self) -> int:
        return (len(self.offsets) - 1) // self.sequences

    def to(self, device: torch.device) -> "Batch":
        def move(codes: dict[str, Tensor]) -> dict[str, Tensor]:
            return {label: column.to(device) for label, column in codes.items()}

        targets = self.targets and Targets(self.targets.source.to(device), move(self.targets.codes))
        return Batch(self.offsets.to(device), self.sequences, move(self.codes), targets)

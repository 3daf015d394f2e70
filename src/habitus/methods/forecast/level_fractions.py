"""Counted features of a log's further columns: the fraction of a user's events at each level."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from habitus.history.levels import Levels
from habitus.methods.forecast.decayed_counts import DecayedEvents
from habitus.nn.ragged import segment_reduce, segment_sum, take

# As fractions of the log's span, back from the user's last event.
SCALES = {"in all": math.inf, "lately": 3**-3, "at the last": 3**-6}
MAX_NAMES, NAMES_IN_VECTOR, MAX_IN_VECTOR = 64, 8, 12


class LevelFractions(nn.Module):
    """The further columns' part of equation 1 of `model.py`.

    Only informative columns go to the tower, so that the others cannot cost it anything.
    """

    rates: Tensor  # -1 / τ

    def __init__(self, columns: Sequence[Levels], span: float) -> None:
        super().__init__()
        self.register_buffer("rates", -1 / (span * torch.tensor([*SCALES.values()])), False)
        self.summaries = nn.ModuleList(map(_Summary, columns))
        names = [list(_features(column)) for column in columns]
        starts = np.cumsum([0, *map(len, names)]).tolist()
        self.width = starts[sum(column.is_informative for column in columns)]  # they come first
        # The columns take turns at the vector's room.
        turns = sorted(
            (turn, index)
            for index, column in enumerate(columns)
            for turn in range(min(len(names[index]), _most_in_vector(column)))
        )
        kept = sorted((index, turn) for turn, index in turns[:MAX_IN_VECTOR])
        self.in_vector = [starts[index] + turn for index, turn in kept]
        self.names = [names[index][turn] for index, turn in kept]

    def forward(self, events: DecayedEvents) -> tuple[Tensor, Tensor]:
        """[B, width] for the tower, and the vector's dimensions."""
        batch, segment_ids = events.batch, events.segment_ids
        if not self.summaries:
            return (batch.ages.new_zeros(batch.size, 0),) * 2
        recency = segment_reduce(segment_ids, batch.size, batch.ages, "amin", 1e9)
        weights = (
            torch.outer(self.rates, batch.ages - take(recency, segment_ids)).clamp(min=-30).exp()
        )
        with torch.autocast(weights.device.type, enabled=False):  # they are counted, not learned
            features = torch.cat([summary(events, weights) for summary in self.summaries], dim=1)
        return features[:, : self.width], features[:, self.in_vector]


class _Summary(nn.Module):
    """One column's features, each a weighted sum of its levels' fractions at one time scale."""

    basis: Tensor  # [scales * codes, features]

    def __init__(self, column: Levels) -> None:
        super().__init__()
        self.name, self.codes = column.field.name, column.size + 1
        features = _features(column).values()
        self.scales = 1 + max(scale for scale, _ in features)
        basis = torch.zeros(self.scales, self.codes, len(features))
        for index, (scale, weights) in enumerate(features):
            basis[scale, :, index] = torch.from_numpy(weights)
        self.register_buffer("basis", basis.flatten(0, 1), persistent=False)

    def forward(self, events: DecayedEvents, weights: Tensor) -> Tensor:
        cells = events.segment_ids * self.codes + events.batch.codes[self.name]
        count = events.batch.size * self.codes
        sums = [segment_sum(cells, count, each) for each in weights[: self.scales]]
        counts = torch.stack([each.view(-1, self.codes) for each in sums], dim=1)
        return (counts / counts.sum(2, keepdim=True).clamp(min=1)).flatten(1) @ self.basis


def _features(column: Levels) -> dict[str, tuple[int, np.ndarray]]:
    """Each one's scale, and its weight for each code. Those for the vector come first."""
    title, is_code = column.field.title, np.eye(column.size + 1)
    if column.is_category:
        shown = column.names[: min(column.first_size, MAX_NAMES)]
        features = {
            f"fraction with {title} {name!r}, {when}": (scale, is_code[code])
            for scale, when in enumerate(SCALES)
            for code, name in enumerate(shown, start=1)
        }
    else:
        parts = {
            f"mean rank of {title}": np.append(0, np.linspace(1, -1, column.size)[::-1]),
            f"fraction with the lowest {title}": is_code[1],
            f"fraction with the highest {title}": is_code[-1],
            f"fraction with no {title}": is_code[0],
        }
        features = {
            f"{what}, {when}": (scale, weights)
            for what, weights in parts.items()
            for scale, when in enumerate(SCALES)
        }
    return features if column.is_informative else dict([next(iter(features.items()))])


def _most_in_vector(column: Levels) -> int:
    return min(column.first_size, NAMES_IN_VECTOR) if column.is_category else 2

"""Counted features of a history: sums that fade at several time scales, recency and rhythm."""

import math
from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor, nn

from habitus.history.batch import Batch
from habitus.history.views import NO_GAP_DAYS
from habitus.history.vocabulary import Vocabulary
from habitus.instants import format_days
from habitus.nn.ragged import column_sums, segment_reduce, segment_sum, sum_each, take

# An event's weight falls by e over each of these fractions of the log's span.
SCALES = (3**-6, 3**-5, 3**-4, 3**-3, 3**-2, 3**-1, math.inf)
MAX_EVENT_TYPES, TYPES_IN_VECTOR = 24, 8
# What each event adds to, and the scales at which that is also put in the vector.
CHANNELS = {
    "events": (1, 3, 4, 6),
    "active days": (1, 3, 4, 6),
    "new items": (4, 6),
    "value": (1, 3, 4, 6),
    "distinct times": (6,),
    "active periods": (6,),
    "log value": (),
}
TIMES = (
    "days since the last event", "days since the first event", "mean age of events",
    "spread of ages", "mean gap", "mean gap by length", "recent gap by length", "longest gap",
)  # fmt: skip
CLOCK = ("time of day", "time of week", "time of year since the first event")


class DecayedEvents(NamedTuple):
    """A batch's N events, with their types and exp(-age / τ) at each time scale τ."""

    batch: Batch
    segment_ids: Tensor  # [N]
    event_types: Tensor  # [N]
    weights: Tensor  # [scales, N]


def signed_log(x: Tensor) -> Tensor:
    return x.sign() * x.abs().log1p()


class DecayedCounts(nn.Module):
    """Equation 1 of `model.py`.

    An event type is a source and an action. The commonest are numbered from 1; 0 pools the rest.
    """

    type_of: Tensor  # [sources + 1, actions + 1]
    scales: Tensor  # τ, in days
    in_vector: Tensor  # the columns that are put in the vector

    def __init__(
        self, event_types: list[list[int]], vocabulary: Vocabulary, span: float, unit: float
    ) -> None:
        """`span` is in days, and `unit` is a typical value, or 0 if the log has none."""
        super().__init__()
        self.span, self.unit, self.types = span, unit, len(event_types) + 1
        type_of = torch.zeros(vocabulary.size("source") + 1, vocabulary.size("action") + 1).long()
        for event_type, (source, action) in enumerate(event_types, start=1):
            type_of[source, action] = event_type
        self.register_buffer("type_of", type_of, persistent=False)
        self.register_buffer("scales", span * torch.tensor(SCALES), persistent=False)
        actions = ["", *vocabulary.names["action"].to_pylist()]
        self.type_names = ["other"] + [
            ":".join(filter(None, [vocabulary.sources[source - 1], actions[action]])) or "any"
            for source, action in event_types
        ]
        columns = self._columns()
        self.width = len(columns)
        kept = [index for index, (_, is_kept) in enumerate(columns) if is_kept]
        self.register_buffer("in_vector", torch.tensor(kept), persistent=False)
        self.names = [name for name, is_kept in columns if is_kept]

    def decay(self, batch: Batch) -> DecayedEvents:
        # The floor keeps out subnormal numbers, which are slow.
        weights = torch.outer(-1 / self.scales, batch.ages).clamp_(min=-30).exp_()
        return DecayedEvents(batch, batch.segment_ids, self.event_types(batch), weights)

    def event_types(self, batch: Batch) -> Tensor:
        cells = batch.codes["source"] * self.type_of.shape[1] + batch.codes["action"]
        return take(self.type_of.flatten(), cells)

    def channels(self, batch: Batch) -> list[Tensor]:
        """[N] each. An event after a gap shorter than a day adds that part of a day."""
        gap, day = batch.numeric["gap"], min(1, self.span / 64)
        value = batch.numeric["value"] / self.unit if self.unit else torch.zeros_like(gap)
        value = value.clamp(-1e9, 1e9)
        return [
            torch.ones_like(gap), (gap / day).clamp(max=1), batch.numeric["first"], value,
            gap.sign(), (gap / (self.span / 32)).clamp(max=1), signed_log(value),
        ]  # fmt: skip

    def log_days(self, days: Tensor) -> Tensor:
        return (days / self.scales[0]).log1p()

    def forward(self, events: DecayedEvents) -> Tensor:
        """[B, width], all on log scales but the clock."""
        batch, segment_ids, event_types, weights = events
        channels = self.channels(batch)
        gap = batch.numeric["gap"] * (batch.numeric["gap"] < NO_GAP_DAYS)
        sums, gaps = sum_each(batch, weights.T, [*channels, gap, gap**2]).split(len(channels), 1)
        count, days, _, _, times, _, _ = sums[:, :, -1].unbind(1)

        cells, cell_count = segment_ids * self.types + event_types, batch.size * self.types
        by_type = column_sums(cells, cell_count, weights).T
        value = segment_sum(cells, cell_count, channels[-1]) / (by_type[:, -1] + 0.1)
        recency = segment_reduce(cells, cell_count, batch.ages, "amin", 2 * self.span)
        by_type, recency, value = (
            x.unflatten(0, (-1, self.types)) for x in (by_type, recency, value)
        )

        day, week = (2 * math.pi / period * batch.numeric["week"] for period in (1, 7))
        clock = torch.stack([day.cos(), day.sin(), week.cos(), week.sin()]).T
        rhythm = [recency.amin(1), *self._rhythm(batch, gap, gaps, count.clamp(min=1), days)]
        year = 2 * math.pi / 365.25 * rhythm[1][:, None]
        return torch.cat([
            signed_log(sums).flatten(1), self.log_days(torch.stack(rhythm, dim=1)),
            sum_each(batch, clock, channels[4:5])[:, 0] / (times[:, None] + 1),
            year.cos(), year.sin(), by_type.log1p().flatten(1), self.log_days(recency), value,
        ], dim=1)  # fmt: skip

    def _rhythm(
        self, batch: Batch, gap: Tensor, gap_sums: Tensor, count: Tensor, days: Tensor
    ) -> list[Tensor]:
        """[B] each: all of TIMES but the first. `gap_sums` [B, 2, scales] are of each `gap` [N]
        and of its square."""
        size, segment_ids, ages = batch.size, batch.segment_ids, batch.ages
        mean_age = segment_sum(segment_ids, size, ages) / count
        variance = segment_sum(segment_ids, size, (ages - take(mean_age, segment_ids)) ** 2) / count
        gaps, squares = gap_sums.unbind(1)
        by_length = squares / (gaps + self.scales[0])
        return [
            segment_reduce(segment_ids, size, ages, "amax", 0), mean_age, variance.sqrt(),
            gaps[:, -1] / (days - 1).clamp(min=1), by_length[:, -1], by_length[:, 4],
            segment_reduce(segment_ids, size, gap, "amax", 0),
        ]  # fmt: skip

    def _columns(self) -> list[tuple[str, bool]]:
        """Each column's name, and whether it is put in the vector."""
        over = [
            f"fading over {format_days(self.span * s)}" if s < math.inf else "in all"
            for s in SCALES
        ]
        # With one event type, its counts repeat the totals.
        shown = [
            (name, 0 < k <= TYPES_IN_VECTOR and self.types > 2)
            for k, name in enumerate(self.type_names)
        ]
        has_value = self.unit > 0
        return [
            *(
                (f"{channel}, {scale}", s in kept and (has_value or channel != "value"))
                for channel, kept in CHANNELS.items()
                for s, scale in enumerate(over)
            ),
            *((name, index < 5) for index, name in enumerate(TIMES)),
            *((f"{name} ({wave})", True) for name in CLOCK for wave in ("cos", "sin")),
            *(
                (f"{name} events, {scale}", is_shown and s in (3, 6))
                for name, is_shown in shown
                for s, scale in enumerate(over)
            ),
            *((f"days since the last {name} event", is_shown) for name, is_shown in shown),
            *(
                (f"mean value of {name} events", has_value and 0 < k <= 6)
                for k, name in enumerate(self.type_names)
            ),
        ]


def commonest_event_types(vocabulary: Vocabulary) -> list[list[int]]:
    """Source and action codes. Action 0 stands for a source's events that name none."""
    sources, actions = vocabulary.usage["source"], vocabulary.usage["action"]
    events = Counter(
        {(int(s), 0): int(n) for s, n in zip(sources.codes, sources.events, strict=True)}
    )
    for source, action, count in zip(actions.sources, actions.codes, actions.events, strict=True):
        events[int(source) + 1, int(action)] = count
        events[int(source) + 1, 0] -= count
    event_types = [event_type for event_type, count in events.most_common() if count]
    # A small source often says what the large ones cannot, so each gets a number first.
    leaders = {source: (source, action) for source, action in reversed(event_types)}
    event_types.sort(key=lambda event_type: leaders[event_type[0]] != event_type)
    return [list(event_type) for event_type in event_types[:MAX_EVENT_TYPES]] or [[1, 0]]

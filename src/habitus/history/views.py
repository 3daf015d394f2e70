"""Views: the ways that a method can have a history laid out in a batch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
import torch

from habitus.history.batch import Batch
from habitus.history.event_index import EventIndex
from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.ranges import expand_ranges

NO_GAP_DAYS = 1e6  # before a sequence's first event
CLOCK = {
    "gap": "Days since the sequence's event before, or 1e6 for the first.",
    "week": "Days since a Thursday began, in UTC.",
}


class View(ABC):
    # For an exported graph: how a history becomes sequences, and the columns beyond the usual.
    layout: ClassVar[str] = ""
    extra_inputs: ClassVar[dict[str, str]] = {}

    @abstractmethod
    def inputs(self, event_index: EventIndex, history: HistoryWindow) -> Batch:
        """One example for each entry of `history`."""

    def future(
        self, event_index: EventIndex, after: HistoryWindow, cuts: np.ndarray
    ) -> Batch | None:
        """What a method wants of the events from each training cut on, besides the next one."""
        return None


@dataclass(frozen=True)
class SequenceView(View):
    layout = """The newest `length` events of all sources together; or with `per`, of each source
        or action, in the order of their codes. If `kinds` is given, only those codes have a
        sequence."""

    length: int  # the newest events kept in each sequence
    per: Literal["source", "action"] | None = None
    kinds: tuple[int, ...] | None = None

    def inputs(self, event_index: EventIndex, history: HistoryWindow) -> Batch:
        rows, lengths = self._select(event_index, history)
        return event_index.gather(history, rows, lengths)

    def _select(
        self, event_index: EventIndex, history: HistoryWindow
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and the [B, K] lengths of their sequences."""
        if not self.per and event_index.knows_every_source:
            lengths = np.minimum(history.lengths, self.length)
            return expand_ranges(history.stops - lengths, lengths), lengths[:, None]
        event_index = event_index.by(self.per or "source")
        kinds = slice(None) if self.kinds is None else np.array(self.kinds) - 1
        starts, stops = (
            event_index.search_in(kinds, r[:, None]) for r in (history.starts, history.stops)
        )
        lengths = np.minimum(stops - starts, self.length)
        rows = event_index.rows(expand_ranges((stops - lengths).ravel(), lengths.ravel()))
        if self.per:
            return rows, lengths
        totals = lengths.sum(axis=1)
        by_time = rows[np.lexsort((rows, np.repeat(np.arange(len(history)), totals)))]
        newest = np.minimum(totals, self.length)
        return by_time[expand_ranges(np.cumsum(totals) - newest, newest)], newest[:, None]


@dataclass(frozen=True)
class TimedView(SequenceView):
    extra_inputs: ClassVar[dict[str, str]] = CLOCK

    def inputs(self, event_index: EventIndex, history: HistoryWindow) -> Batch:
        rows, lengths = self._select(event_index, history)
        numeric = clock(event_index.store.time[rows], lengths.ravel())
        return replace(event_index.gather(history, rows, lengths), numeric=as_floats(numeric))


def clock(times: np.ndarray, lengths: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of `CLOCK`, for sequences laid end to end."""
    gaps = np.diff(times, prepend=0) / DAY
    gaps[(np.cumsum(lengths) - lengths)[lengths > 0]] = NO_GAP_DAYS
    # NumPy divides several times as fast as it takes a remainder.
    return {"gap": gaps, "week": (times - times // (7 * DAY) * (7 * DAY)) / DAY}


def as_floats(numeric: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(column).float() for name, column in numeric.items()}

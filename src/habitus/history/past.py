"""The one place that knows what "before the cutoff" means."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from habitus.errors import HabitusError
from habitus.events.instants import Instant, format_instant, parse_instant
from habitus.events.store import CHUNK_ROWS, Store


def resolve_cutoff(store: Store, instant: Instant | None) -> int:
    """The cutoff in microseconds: by default, just after the last event."""
    cutoff = store.last_time + 1 if instant is None else parse_instant(instant)
    if cutoff <= store.first_time:
        raise HabitusError(
            f"No event is before the cutoff {format_instant(cutoff)}: the log runs from "
            f"{format_instant(store.first_time)} to {format_instant(store.last_time)}."
        )
    return cutoff


def first_row_from(
    store: Store, starts: np.ndarray, stops: np.ndarray, times: np.ndarray | int
) -> np.ndarray:
    """In each range of one user's rows, the first whose time is not before `times`."""
    low, high = starts, stops
    while (searching := low < high).any():
        middle = np.where(searching, (low + high) // 2, 0)
        before = searching & (store.time[middle] < times)
        low, high = np.where(before, middle + 1, low), np.where(searching & ~before, middle, high)
    return low


def expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Joins `arange(start, start + length)` for every range."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


@dataclass(frozen=True)
class Past:
    """For each of a list of users, the rows from `starts` to `stops`: those before the cutoff."""

    store: Store
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def before(
        cls, store: Store, cutoffs: np.ndarray | int, users: np.ndarray | None = None
    ) -> "Past":
        """`users` are places in the store, or -1 for one who is not in it; by default, all."""
        if users is None:
            users = np.arange(len(store.offsets) - 1)
        starts, ends = store.offsets[np.maximum(users, 0)], store.offsets[users + 1]
        return cls(store, starts, first_row_from(store, starts, ends, cutoffs))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: np.ndarray | slice) -> "Past":
        return Past(self.store, self.starts[which], self.stops[which])

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    def rows(self) -> Iterator[np.ndarray]:
        """Every row that is in some entry's past, once and in order, a chunk at a time."""
        starts, entry = np.unique(self.starts, return_inverse=True)
        lengths = np.zeros_like(starts)
        np.maximum.at(lengths, entry, self.lengths)
        ends = np.cumsum(lengths)
        begins = ends - lengths
        for low in range(0, lengths.sum(), CHUNK_ROWS):
            high = low + CHUNK_ROWS
            part = slice(np.searchsorted(ends, low, "right"), np.searchsorted(begins, high))
            first, last = np.maximum(begins[part], low), np.minimum(ends[part], high)
            yield expand_ranges(starts[part] + first - begins[part], last - first)

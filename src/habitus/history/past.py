"""The one place that knows what "before the cutoff" means."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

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
    cutoffs: np.ndarray

    @classmethod
    def before(
        cls, store: Store, cutoffs: np.ndarray | int, users: np.ndarray | None = None
    ) -> "Past":
        """`users` are places in the store, or -1 for one who is not in it; by default, all."""
        if users is None:
            users = np.arange(len(store.offsets) - 1)
        starts, ends = store.offsets[np.maximum(users, 0)], store.offsets[users + 1]
        stops = first_row_from(store, starts, ends, cutoffs)
        return cls(store, starts, stops, np.broadcast_to(cutoffs, len(users)))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: np.ndarray | slice) -> "Past":
        return Past(self.store, self.starts[which], self.stops[which], self.cutoffs[which])

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    def until(self, cutoffs: np.ndarray) -> "Past":
        """Moves each cutoff back to an earlier one."""
        stops = first_row_from(self.store, self.starts, self.stops, cutoffs)
        return replace(self, stops=stops, cutoffs=np.minimum(cutoffs, self.cutoffs))

    def since(self, times: np.ndarray) -> "Past":
        """Leaves out what is before each of `times`."""
        return replace(self, starts=first_row_from(self.store, self.starts, self.stops, times))

    def rows(self) -> Iterator[np.ndarray]:
        """Every row that is in some entry's past, once and in order, some whole users at a time."""
        starts, entry = np.unique(self.starts, return_inverse=True)
        lengths = np.zeros_like(starts)
        np.maximum.at(lengths, entry, self.lengths)
        splits = np.flatnonzero(np.diff(np.cumsum(lengths) // CHUNK_ROWS)) + 1
        yield from map(expand_ranges, np.split(starts, splits), np.split(lengths, splits))

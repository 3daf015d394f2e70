"""Hand-made features: what a careful analyst would count, and the bar for the vectors."""

from collections.abc import Iterator

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.ranges import expand_ranges, in_chunks, starts_run
from habitus.store.parts import CHUNK_ROWS
from habitus.store.store import Store

WINDOWS = (0.05, 0.25, 1, 3, 10)  # in horizons; and then all of the history
MAX_NAMES = {"event_type": 24, "category": 60, "item": 100, "action": 6}
REACH_HORIZONS = 3


class _Events:
    """The events of some users' histories, laid end to end."""

    def __init__(self, history: HistoryWindow) -> None:
        self.size, self.store = len(history), history.store
        self.rows = expand_ranges(history.starts, history.lengths)
        self.segment_ids = np.repeat(np.arange(len(history)), history.lengths)
        self.times = history.store.time[self.rows]
        self.ages = (history.cutoffs[self.segment_ids] - self.times) / DAY

    def codes(self, field: str) -> np.ndarray:
        if field == "event_type":
            return self.codes("source") << 16 | self.codes("action")
        return self.store.column(field)[self.rows].astype(np.int64)

    def sums(
        self, columns: np.ndarray, width: int, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """[users, width]. Column `width` is for the events that do not count."""
        cells = np.bincount(
            self.segment_ids * (width + 1) + columns, weights, self.size * (width + 1)
        )
        return cells.reshape(self.size, width + 1)[:, :width]

    def minima(self, columns: np.ndarray, width: int, values: np.ndarray) -> np.ndarray:
        cells = np.full(self.size * (width + 1), np.inf)
        np.minimum.at(cells, self.segment_ids * (width + 1) + columns, values)
        return np.where(np.isinf(cells), np.nan, cells).reshape(self.size, width + 1)[:, :width]

    def is_last_of(self, codes: np.ndarray) -> np.ndarray:
        """Marks each user's newest event with each code."""
        newest = np.unique((self.segment_ids << 32 | codes)[::-1], return_index=True)[1]
        return np.bincount(len(codes) - 1 - newest, minlength=len(codes)) > 0


class CountFeatures:
    def __init__(self, store: Store, cutoff: int, horizon: int) -> None:
        """The names that get a column are those that most users had lately, before `cutoff`."""
        self.store, self.horizon = store, horizon / DAY
        history = HistoryWindow.before(store, cutoff)
        reach = {field: np.zeros(0, np.int64) for field in MAX_NAMES}
        for events in _in_chunks(history.since(history.cutoffs - REACH_HORIZONS * horizon)):
            for field, total in reach.items():
                codes = events.codes(field)
                users = np.bincount(codes[events.is_last_of(codes)], minlength=len(total))
                users[: len(total)] += total
                reach[field] = users
        self.names = {}
        for field, users in reach.items():
            used = np.flatnonzero(users[1:]) + 1
            self.names[field] = np.sort(
                used[np.argsort(-users[used], kind="stable")[: MAX_NAMES[field]]]
            )

    def of_users(self, history: HistoryWindow) -> np.ndarray:
        """A row for each entry, with NaN for what has no value, such as the age of nothing."""
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            parts = [
                np.hstack([*self._windows(e), *self._rhythm(e), *self._names(e)])
                for e in _in_chunks(history)
            ]
        return np.vstack(parts).clip(-1e30, 1e30).astype(np.float32)

    def of_targets(
        self, history: HistoryWindow, items: np.ndarray, categories: np.ndarray
    ) -> np.ndarray:
        """Each entry's own use of its item, in all and by action, and of the item's category."""
        parts, first = [], 0
        for events in _in_chunks(history):
            entries = first + events.segment_ids
            is_item, is_category = (
                (events.codes(field) == wanted[entries]) & (wanted[entries] > 0)
                for field, wanted in (("item", items), ("category", categories))
            )
            actions, width = self._columns(events, "action")
            uses = [(~is_item, 1), (~is_category, 1), (np.where(is_item, actions, width), width)]
            parts.append(np.hstack([x for use in uses for x in self._use(events, *use)]))
            first += events.size
        return np.vstack(parts).astype(np.float32)

    def _windows(self, events: _Events) -> Iterator[np.ndarray]:
        window = np.searchsorted(self.horizon * np.array(WINDOWS), events.ages)
        items, values = events.codes("item"), self.store.column("value")[events.rows]

        def within(weights: np.ndarray | None) -> np.ndarray:
            return events.sums(window, len(WINDOWS) + 1, weights).cumsum(axis=1)

        yield within(None)
        yield within(_ends_run(events.segment_ids, events.ages // 1))
        yield within(_ends_run(events.segment_ids, events.times))
        yield within(events.is_last_of(items) & (items > 0))
        if self.store.has("value"):
            total = within(np.nan_to_num(values))
            yield from (total, total / within(~np.isnan(values)))

    def _rhythm(self, events: _Events) -> Iterator[np.ndarray]:
        every, ages = np.zeros_like(events.segment_ids), events.ages
        count, days = events.sums(every, 1), ages // 1
        mean, square, hour, weekend = (
            events.sums(every, 1, x) / count
            for x in (
                ages,
                ages**2,
                events.times % DAY * 24 // DAY,
                (events.times // DAY + 3) % 7 > 4,
            )
        )
        gaps = np.append(-np.diff(days), 0)[: len(days)] * ~_ends_run(events.segment_ids)
        yield from (events.minima(every, 1, ages), -events.minima(every, 1, -ages), mean)
        yield from (np.sqrt((square - mean**2).clip(0)), hour, weekend)
        yield events.sums(every, 1, gaps) / events.sums(every, 1, gaps > 0)
        yield -events.minima(every, 1, -gaps)

    def _names(self, events: _Events) -> Iterator[np.ndarray]:
        yield from self._use(events, *self._columns(events, "event_type"))
        yield from (events.sums(*self._columns(events, field)) for field in ("category", "item"))

    def _use(self, events: _Events, columns: np.ndarray, width: int) -> list[np.ndarray]:
        """How often in all, how often within a horizon, and how long ago."""
        lately = events.sums(columns, width, events.ages <= self.horizon)
        return [events.sums(columns, width), lately, events.minima(columns, width, events.ages)]

    def _columns(self, events: _Events, field: str) -> tuple[np.ndarray, int]:
        names, codes = self.names[field], events.codes(field)
        column = np.full(max(codes.max(initial=0), names.max(initial=0)) + 1, len(names))
        column[names] = np.arange(len(names))
        return column[codes], len(names)


def _in_chunks(history: HistoryWindow) -> Iterator[_Events]:
    # An entry costs as much as some events, for its row of features.
    return (_Events(history[some]) for some in in_chunks(history.lengths + 32, CHUNK_ROWS))


def _ends_run(*columns: np.ndarray) -> np.ndarray:
    return np.roll(starts_run(*columns), -1)

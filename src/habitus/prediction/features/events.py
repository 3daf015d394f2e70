"""The events of some users' histories, laid end to end, and sums over each user's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.ranges import ends_run, sort_pairs
from habitus.store.store import Store


@dataclass(frozen=True)
class Events:
    history: HistoryWindow
    rows: np.ndarray
    segment_ids: np.ndarray  # the entry of `history` that each is in, in order

    @classmethod
    def in_chunks(cls, history: HistoryWindow) -> Iterator[Self]:
        return (cls(*chunk) for chunk in history.chunks())

    @classmethod
    def among(cls, history: HistoryWindow, rows: np.ndarray) -> Self:
        """Only those among some sorted rows."""
        return cls(history, *history.among(rows))

    @property
    def size(self) -> int:
        return len(self.history)

    @property
    def store(self) -> Store:
        return self.history.store

    @cached_property
    def times(self) -> np.ndarray:
        return self.store.time[self.rows]

    @cached_property
    def ages(self) -> np.ndarray:
        """In days."""
        return (self.history.cutoffs.repeat(self.lengths) - self.times) / DAY

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(np.searchsorted(self.segment_ids, np.arange(self.size + 1)))

    @property
    def is_weekend(self) -> np.ndarray:
        days = self.times // DAY + 3
        return days - days // 7 * 7 > 4  # several times as fast as %

    @cached_property
    def values(self) -> np.ndarray:
        return self.store.column("value")[self.rows]

    @cached_property
    def amounts(self) -> np.ndarray:
        """The values, with 0 for a missing one."""
        return np.nan_to_num(self.values)

    def codes(self, field: str) -> np.ndarray:
        if field == "event_type":
            return self.codes("source") << 16 | self.codes("action")
        return self.store.column(field)[self.rows].astype(np.int64)

    def where(self, keep: np.ndarray) -> Self:
        return (
            self
            if keep.all()
            else type(self)(self.history, self.rows[keep], self.segment_ids[keep])
        )

    def total(self, weights: np.ndarray | None = None) -> np.ndarray:
        return self.lengths * 1.0 if weights is None else self.reduce(np.add, weights, 0)

    def reduce(self, function: np.ufunc, values: np.ndarray, empty: float = np.nan) -> np.ndarray:
        """Each user's values, reduced by a function such as `np.fmin`."""
        found, (has_any, firsts) = np.full(self.size, float(empty)), self._firsts
        found[has_any] = function.reduceat(values, firsts, dtype=float)
        return found

    @cached_property
    def _firsts(self) -> tuple[np.ndarray, np.ndarray]:
        has_any = np.flatnonzero(self.lengths)
        return has_any, (self.lengths.cumsum() - self.lengths)[has_any]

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
        np.minimum.at(
            cells, self.segment_ids * (width + 1) + columns, values.astype(float, copy=False)
        )
        return np.where(np.isinf(cells), np.nan, cells).reshape(self.size, width + 1)[:, :width]

    def newest(self, values: np.ndarray, skipped: int = 0) -> np.ndarray:
        """Each user's last value, or the one so many before it; NaN if they have too few."""
        found, has_enough = np.full(self.size, np.nan), self.lengths > skipped
        found[has_enough] = values[self.lengths.cumsum()[has_enough] - 1 - skipped]
        return found

    @cached_property
    def ranks(self) -> np.ndarray:
        """From 0 at each user's newest."""
        return (self.lengths.cumsum() - 1).repeat(self.lengths) - np.arange(len(self.rows))

    def gaps(self, ages: np.ndarray) -> np.ndarray:
        """From each event to its user's next; 0 for their last."""
        gaps = np.zeros(len(ages))
        np.subtract(ages[:-1], ages[1:], out=gaps[:-1])
        gaps[self.lengths.cumsum()[self.lengths > 0] - 1] = 0
        return gaps

    def is_last_of(self, codes: np.ndarray) -> np.ndarray:
        """Marks each user's newest event with each code."""
        order, is_last = sort_pairs(self.segment_ids, codes)
        marks = np.empty(len(codes), bool)
        marks[order] = is_last
        return marks

    def ends_run(self, *columns: np.ndarray) -> np.ndarray:
        """Marks each user's last event, and each after which some column changes."""
        return ends_run(self.segment_ids, *columns)

"""The events of some users' histories, laid end to end, and sums over each user's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.ranges import starts_run
from habitus.store.store import Store


@dataclass(frozen=True)
class Events:
    history: HistoryWindow
    rows: np.ndarray
    segment_ids: np.ndarray  # the entry of `history` that each is in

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
        return (self.history.cutoffs[self.segment_ids] - self.times) / DAY

    @property
    def is_weekend(self) -> np.ndarray:
        return (self.times // DAY + 3) % 7 > 4

    @cached_property
    def values(self) -> np.ndarray:
        return self.store.column("value")[self.rows]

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
        return np.bincount(self.segment_ids, weights, self.size).astype(float)

    def sums(
        self, columns: np.ndarray, width: int, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """[users, width]. Column `width` is for the events that do not count."""
        cells = np.bincount(
            self.segment_ids * (width + 1) + columns, weights, self.size * (width + 1)
        )
        return cells.reshape(self.size, width + 1)[:, :width]

    def minima(self, columns: np.ndarray | int, width: int, values: np.ndarray) -> np.ndarray:
        cells = np.full(self.size * (width + 1), np.inf)
        np.minimum.at(cells, self.segment_ids * (width + 1) + columns, values)
        return np.where(np.isinf(cells), np.nan, cells).reshape(self.size, width + 1)[:, :width]

    def newest(self, values: np.ndarray, skipped: int = 0) -> np.ndarray:
        """Each user's last value, or the one so many before it; NaN if they have too few."""
        counts = np.bincount(self.segment_ids, minlength=self.size)
        index = np.where(counts > skipped, counts.cumsum() - 1 - skipped, len(values))
        return np.append(values, np.nan)[index]

    @cached_property
    def ranks(self) -> np.ndarray:
        """From 0 at each user's newest."""
        stops = np.bincount(self.segment_ids, minlength=self.size).cumsum()
        return stops[self.segment_ids] - 1 - np.arange(len(self.rows))

    def is_last_of(self, codes: np.ndarray) -> np.ndarray:
        """Marks each user's newest event with each code."""
        newest = np.unique((self.segment_ids << 32 | codes)[::-1], return_index=True)[1]
        return np.bincount(len(codes) - 1 - newest, minlength=len(codes)) > 0

    def ends_run(self, *columns: np.ndarray) -> np.ndarray:
        """Marks each user's last event, and each after which some column changes."""
        starts = starts_run(self.segment_ids, *columns)
        return np.concatenate([starts[1:], starts[:1]])

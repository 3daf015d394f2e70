"""A history as one long sequence of all sources, with its times, values and repeats."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch

from habitus.history.batch import Batch
from habitus.history.event_index import Timelines, kept
from habitus.history.views import CLOCK, View, as_floats, clock
from habitus.history.window import Past
from habitus.instants import DAY
from habitus.ranges import expand_ranges


@dataclass(frozen=True)
class WholeView(View):
    layout = "The newest `length` events, less those from sources that the model does not know."
    extra_inputs: ClassVar[dict[str, str]] = {
        "pair": "A number from 0 that the event shares with the user's others of the same item, "
        "known or not. Each user's numbers are above those of the user before.",
        "value": "The event's value, or 0.",
        **CLOCK,
        "first": "1 for the user's first use of an item, else 0.",
    }

    length: int  # of newest events
    future_days: float

    def inputs(self, timelines: Timelines, past: Past) -> Batch:
        lengths = np.minimum(past.lengths, self.length)
        return self._gather(timelines, past, past.stops - lengths, lengths)

    def future(self, timelines: Timelines, after: Past, cuts: np.ndarray) -> Batch:
        window = after.until(cuts + round(self.future_days * DAY))
        lengths = np.minimum(window.lengths, self.length)
        return self._gather(timelines, replace(after, cutoffs=cuts), window.starts, lengths)

    def _gather(
        self, timelines: Timelines, past: Past, starts: np.ndarray, lengths: np.ndarray
    ) -> Batch:
        store = timelines.store
        rows, owners = expand_ranges(starts, lengths), np.repeat(np.arange(len(past)), lengths)
        if not timelines.knows_every_source:
            is_known = timelines.codes_of("source", rows) > 0
            rows, owners = rows[is_known], owners[is_known]
            lengths = np.bincount(owners, minlength=len(past))
        batch = timelines.gather(past, rows, lengths[:, None])

        firsts = (np.cumsum(lengths) - lengths)[lengths > 0]
        marks = _item_marks(timelines, rows, starts, owners)
        pairs = (np.maximum.reduceat(marks, firsts) >> 1) + 1
        pair = (marks >> 1) + np.repeat(np.cumsum(pairs) - pairs, lengths[lengths > 0])
        values = store.column("value")[rows]
        numbers = {
            "value": np.where(np.isnan(values), 0, values),
            **clock(store.time[rows], lengths),
            "first": marks & 1,
        }
        codes = batch.codes | {"pair": torch.from_numpy(pair)}
        return replace(batch, codes=codes, numbers=as_floats(numbers))


def _item_marks(
    timelines: Timelines, rows: np.ndarray, starts: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    """For each row, 2n + 1 if it is the user's first use of their nth item, and 2n if a later one.

    Row i is in the range that begins at `starts[owners[i]]`.
    """
    if WholeView not in timelines.indexes:
        firsts, lengths = timelines.past.ranges()
        marks = kept((_mark(timelines, some) for some in timelines.past.rows()), lengths.sum())
        timelines.indexes[WholeView] = firsts, np.cumsum(lengths) - lengths - firsts, marks
    firsts, shifts, marks = timelines.indexes[WholeView]
    return marks[rows + shifts[np.searchsorted(firsts, starts, "right") - 1][owners]].astype(
        np.int64
    )


def _mark(timelines: Timelines, rows: np.ndarray) -> np.ndarray:
    items, marks = timelines.store.column("item")[rows], np.zeros(len(rows), np.int32)
    named = np.flatnonzero((items > 0) & (timelines.codes_of("source", rows) > 0))
    users = timelines.store.users_of(rows[named])
    _, firsts, pair = np.unique(users << 32 | items[named], return_index=True, return_inverse=True)
    is_first = firsts[pair] == np.arange(len(named))
    count = np.cumsum(is_first)
    before_user = count[np.searchsorted(users, users)] - 1
    marks[named] = 2 * (count[firsts[pair]] - before_user) + is_first
    return marks

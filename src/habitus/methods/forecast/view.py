"""A history as one long sequence of all sources, with its times, values and repeats."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch

from habitus.history.batch import Batch
from habitus.history.event_index import EventIndex, kept
from habitus.history.views import CLOCK, View, as_floats, clock
from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.ranges import expand_ranges, in_chunks, sort_pairs
from habitus.store.parts import CHUNK_ROWS


@dataclass(frozen=True)
class FullHistoryView(View):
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

    def inputs(self, event_index: EventIndex, history: HistoryWindow) -> Batch:
        lengths = np.minimum(history.lengths, self.length)
        return self._gather(event_index, history, history.stops - lengths, lengths)

    def future(self, event_index: EventIndex, after: HistoryWindow, cuts: np.ndarray) -> Batch:
        window = after.until(cuts + round(self.future_days * DAY))
        lengths = np.minimum(window.lengths, self.length)
        return self._gather(event_index, replace(after, cutoffs=cuts), window.starts, lengths)

    def _gather(
        self,
        event_index: EventIndex,
        history: HistoryWindow,
        starts: np.ndarray,
        lengths: np.ndarray,
    ) -> Batch:
        store = event_index.store
        rows = expand_ranges(starts, lengths)
        segment_ids = np.repeat(np.arange(len(history)), lengths)
        if not event_index.knows_every_source:
            is_known = event_index.codes_of("source", rows) > 0
            rows, segment_ids = rows[is_known], segment_ids[is_known]
            lengths = np.bincount(segment_ids, minlength=len(history))
        batch = event_index.gather(history, rows, lengths[:, None])

        firsts = (np.cumsum(lengths) - lengths)[lengths > 0]
        marks = _item_marks(event_index, rows, starts, segment_ids)
        pairs = (np.maximum.reduceat(marks, firsts) >> 1) + 1
        pair = (marks >> 1) + np.repeat(np.cumsum(pairs) - pairs, lengths[lengths > 0])
        values = store.column("value")[rows]
        numeric = {
            "value": np.where(np.isnan(values), 0, values),
            **clock(store.time.take(rows), lengths),
            "first": marks & 1,
        }
        codes = batch.codes | {"pair": torch.from_numpy(pair)}
        return replace(batch, codes=codes, numeric=as_floats(numeric))


def _item_marks(
    event_index: EventIndex, rows: np.ndarray, starts: np.ndarray, segment_ids: np.ndarray
) -> np.ndarray:
    """For each row, 2n + 1 if it is the user's first use of their nth item, and 2n if a later one.

    Row i is in the range that begins at `starts[segment_ids[i]]`.
    """
    if FullHistoryView not in event_index.indexes:
        firsts, lengths = event_index.history.ranges()
        parts = (
            _mark(event_index, firsts[some], lengths[some])
            for some in in_chunks(lengths, CHUNK_ROWS // 8)
        )
        marks = kept(parts, lengths.sum())
        event_index.indexes[FullHistoryView] = firsts, np.cumsum(lengths) - lengths - firsts, marks
    firsts, shifts, marks = event_index.indexes[FullHistoryView]
    shift = shifts[np.searchsorted(firsts, starts, "right") - 1]
    return marks.take(rows + shift.take(segment_ids)).astype(np.int64)


def _mark(event_index: EventIndex, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For those ranges of rows, each of another user."""
    rows = expand_ranges(starts, lengths)
    items = event_index.store.column("item")[rows]
    if not event_index.knows_every_source:
        items = items * (event_index.codes_of("source", rows) > 0)
    order, is_last = sort_pairs(np.arange(len(lengths)).repeat(lengths), items)
    uses = np.diff(np.flatnonzero(is_last), prepend=-1)
    firsts, is_first = order[uses.cumsum() - uses], np.zeros(len(rows), np.int32)
    is_first[firsts] = items[firsts] > 0
    before = np.append(0, is_first.cumsum())
    number = before[1:] - before[lengths.cumsum() - lengths].repeat(lengths)
    marks = np.empty_like(is_first)
    marks[order] = (2 * number[firsts] * is_first[firsts]).repeat(uses)
    return marks + is_first

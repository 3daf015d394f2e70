"""Training examples at calendar cutoffs, with each source's events in the windows that follow."""

from dataclasses import replace

import numpy as np
import torch

from habitus.history.batch import Batch
from habitus.history.cutoff_sampler import HORIZONS, CutoffSampler
from habitus.history.event_index import EventIndex
from habitus.history.next_event_sampler import next_events
from habitus.history.sampler import BatchPlan, Cuts
from habitus.history.views import View
from habitus.history.window import HistoryWindow
from habitus.instants import DAY

ITEM_WINDOW, MAX_WINDOW_ITEMS = 2, 256  # which of the horizons, and how many of its first events
POPULAR_USERS = 20_000


class WindowSampler(CutoffSampler):
    """A cut just before an event never shows a user who has gone quiet; a date does.

    It adds the next events as `targets`, and as `metadata` the `window_counts` [B, H, S], which
    windows the log covers, `is_observed` [B, H], and the `window_items` of one, padded with zeros.
    """

    def __init__(self, history: HistoryWindow, event_index: EventIndex, cuts: Cuts) -> None:
        super().__init__(history, event_index, cuts)
        self._windows = np.ceil(np.array(HORIZONS) * (self._end - self._start)).astype(np.int64)

    def batch(self, plan: BatchPlan, view: View, rng: np.random.Generator) -> Batch:
        assert plan.cut is not None
        batch, index = super().batch(plan, view, rng), self._event_index
        after = self.history[plan.users].since(np.full(len(plan.users), plan.cut))
        stops = [after.until(plan.cut + window).stops for window in self._windows]
        counts = np.stack([*map(index.search, stops)], axis=1) - index.search(after.starts)[:, None]
        rows = after.starts[:, None] + np.arange(MAX_WINDOW_ITEMS)
        is_within, items = rows < stops[ITEM_WINDOW][:, None], np.zeros_like(rows)
        items[is_within] = self._items(rows[is_within])
        is_observed = batch.metadata["days_observed"].numpy()[:, None] >= self._windows / DAY
        metadata = {"window_counts": counts.astype(np.float32), "is_observed": is_observed}
        metadata["window_items"] = items
        return replace(
            batch,
            targets=next_events(index, after, rng),
            metadata={name: torch.from_numpy(each) for name, each in metadata.items()},
        )

    def popular_items(self, users: np.ndarray) -> np.ndarray:
        """Item codes, by how many of these users had each in the last two item windows."""
        history = self.history[users[:: 1 + len(users) // POPULAR_USERS]]
        start = np.full(len(history), self._end - 2 * self._windows[ITEM_WINDOW])
        pairs = [
            np.unique(entries << 32 | self._items(rows))
            for _, rows, entries in history.since(start).chunks()
        ]
        codes, reach = np.unique(np.concatenate(pairs) % 2**32, return_counts=True)
        codes = codes[np.argsort(-reach, kind="stable")]
        return codes[codes > 0]

    def _items(self, rows: np.ndarray) -> np.ndarray:
        """0 for an event from a source that is left out."""
        index = self._event_index
        return index.codes_of("item", rows) * (index.codes_of("source", rows) > 0)

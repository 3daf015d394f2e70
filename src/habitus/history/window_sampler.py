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


class WindowSampler(CutoffSampler):
    """A cut just before an event never shows a user who has gone quiet; a date does.

    It adds the next events as `targets`, and as `metadata` the `window_counts` [B, H, S] and which
    windows the log covers, `is_observed` [B, H].
    """

    def __init__(self, history: HistoryWindow, event_index: EventIndex, cuts: Cuts) -> None:
        super().__init__(history, event_index, cuts)
        self._windows = np.ceil(np.array(HORIZONS) * (self._end - self._start)).astype(np.int64)

    def batch(self, plan: BatchPlan, view: View, rng: np.random.Generator) -> Batch:
        assert plan.cut is not None
        batch, index = super().batch(plan, view, rng), self._event_index
        after = self.history[plan.users].since(np.full(len(plan.users), plan.cut))
        stops = [index.search(after.until(plan.cut + window).stops) for window in self._windows]
        counts = np.stack(stops, axis=1) - index.search(after.starts)[:, None]
        is_observed = batch.metadata["days_observed"].numpy()[:, None] >= self._windows / DAY
        metadata = {"window_counts": counts.astype(np.float32), "is_observed": is_observed}
        return replace(
            batch,
            targets=next_events(index, after, rng),
            metadata={name: torch.from_numpy(each) for name, each in metadata.items()},
        )

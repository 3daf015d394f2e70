"""Training examples at calendar cutoffs: many users at one cutoff, and what each did afterwards."""

from dataclasses import replace

import numpy as np
import torch

from habitus.history.batch import Batch
from habitus.history.event_index import EventIndex
from habitus.history.sampler import BatchPlan, Cuts, Sampler, cuts_per_user
from habitus.history.views import View
from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.store.spans import Span

HORIZONS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4)  # to forecast, as fractions of the log's span
CANDIDATES, BATCHES_AT_ONCE = 8, 256
# A user who has been quiet for this fraction of the span is half as likely to be drawn.
QUIET_FRACTION = 1 / 6


def extent(history: HistoryWindow) -> tuple[int, int]:
    """When the log starts and ends, leaving out a few stray events on either side."""
    times = history.store.time[history.sample_rows()]
    span = _span(history)
    times = times.clip(span.first, span.last)
    start, end = np.quantile(times, [0.01, 0.999], method="nearest")
    return int(start if start < end else times.min()), int(end) + 1


def _span(history: HistoryWindow) -> Span:
    return history.store.span(int(history.cutoffs.max()))


class CutoffSampler(Sampler):
    """Whether a user is drawn at a cutoff depends only on what they did before it, so the
    probabilities that a model learns are unbiased. Later cutoffs are drawn more often."""

    def __init__(
        self, history: HistoryWindow, event_index: EventIndex, cuts: Cuts, min_days: float = 0
    ) -> None:
        """Cutoffs are at least `min_days` before the log's end; by default, the least horizon."""
        self._event_index = event_index
        self._start, self._end = extent(history)
        self._gaps = _span(history).gaps
        lead = min_days * DAY or HORIZONS[0] * (self._end - self._start)
        self._latest = self._end - max(2, round(lead))
        is_in_time = history.store.time[history.starts] <= self._latest
        self.history = history[is_in_time]
        # Only the total matters, as users are drawn afresh: one with few events has as many turns.
        typical = np.ceil(history.lengths.mean()).astype(int)
        self.per_epoch = cuts_per_user(cuts, np.full(len(self.history), typical))

    def epoch(self, users: np.ndarray, size: int, rng: np.random.Generator) -> list[BatchPlan]:
        total, plans = self.per_epoch[users].sum(), []
        for first in range(0, total, size * BATCHES_AT_ONCE):
            drawn, times = self._draw(users, min(size * BATCHES_AT_ONCE, total - first), rng)
            # Neighbours in time share the latest of their cutoffs.
            for start in range(0, len(drawn), size):
                part = slice(start, start + size)
                plans.append(BatchPlan(drawn[part], int(times[part][-1])))
        return [plans[index] for index in rng.permutation(len(plans))]

    def batch(self, plan: BatchPlan, view: View, rng: np.random.Generator) -> Batch:
        assert plan.cut is not None
        history, cuts = self.history[plan.users], np.full(len(plan.users), plan.cut)
        # What follows a gap in the logging says nothing about who would have been active.
        end = min([self._end, *(gap.start for gap in self._gaps if gap.stop > plan.cut)])
        return replace(
            view.inputs(self._event_index, history.until(cuts)),
            future=view.future(self._event_index, history.since(cuts), cuts),
            metadata={"days_observed": torch.from_numpy((end - cuts) / DAY).float()},
        )

    def _draw(
        self, users: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Users and their cutoffs, in order of time."""
        time, span = self.history.store.time, self._end - self._start
        users = rng.choice(users, CANDIDATES * count)
        history = self.history[users]
        earliest = np.maximum(time[history.starts], min(self._start, self._latest)) + 1
        times = rng.integers(earliest, self._latest + 1, endpoint=True)
        quiet = (times - time[history.until(times).stops - 1]) / (QUIET_FRACTION * span)
        lateness = ((self._end - times) / span) ** (-1 / 3)
        weights = (self._latest + 2 - earliest) * lateness / (1 + quiet**2)
        chosen = np.argsort(rng.exponential(size=len(users)) / weights)[:count]
        chosen = chosen[np.argsort(times[chosen], kind="stable")]
        return users[chosen], times[chosen]

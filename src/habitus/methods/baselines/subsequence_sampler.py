"""Training examples for CoLES: several runs of consecutive events from each user's history."""

from dataclasses import replace

import numpy as np

from habitus.errors import HabitusError
from habitus.history.batch import Batch
from habitus.history.event_index import EventIndex
from habitus.history.sampler import BatchPlan, Cuts, Sampler, cuts_per_user
from habitus.history.views import View
from habitus.history.window import HistoryWindow


class SubsequenceSampler(Sampler):
    """A batch has `count` rows for each user, one after another."""

    def __init__(
        self,
        history: HistoryWindow,
        event_index: EventIndex,
        cuts: Cuts,
        count: int,
        bounds: tuple[int, int],
        min_events: int,
    ) -> None:
        self.history, self._event_index = history[history.lengths >= min_events], event_index
        self._count, self._bounds = count, bounds
        if not len(self.history):
            raise HabitusError(
                f"No user has {min_events:,} events before the cutoff. Lower `least_events`."
            )
        self.per_epoch = cuts_per_user(cuts, self.history.lengths)

    def batch(self, plan: BatchPlan, view: View, rng: np.random.Generator) -> Batch:
        history = self.history[plan.users.repeat(self._count)]
        shortest, longest = (np.minimum(history.lengths, bound) for bound in self._bounds)
        lengths = rng.integers(shortest, longest, endpoint=True)
        starts = rng.integers(history.starts, history.stops - lengths, endpoint=True)
        slices = replace(history, starts=starts, stops=starts + lengths)
        return view.inputs(self._event_index, slices)

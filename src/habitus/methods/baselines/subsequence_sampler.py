"""Training examples for CoLES: several runs of consecutive events from each user's history."""

from dataclasses import replace

import numpy as np

from habitus.errors import HabitusError
from habitus.history.batch import Batch
from habitus.history.event_index import Timelines
from habitus.history.sampler import Cuts, Draw, Examples, cuts_per_user
from habitus.history.views import View
from habitus.history.window import Past


class Slices(Examples):
    """A batch has `count` rows for each user, one after another."""

    def __init__(
        self,
        past: Past,
        timelines: Timelines,
        cuts: Cuts,
        count: int,
        bounds: tuple[int, int],
        least_events: int,
    ) -> None:
        self.past, self._timelines = past[past.lengths >= least_events], timelines
        self._count, self._bounds = count, bounds
        if not len(self.past):
            raise HabitusError(
                f"No user has {least_events:,} events before the cutoff. Lower `least_events`."
            )
        self.per_epoch = cuts_per_user(cuts, self.past.lengths)

    def batch(self, draw: Draw, view: View, rng: np.random.Generator) -> Batch:
        past = self.past[draw.users.repeat(self._count)]
        shortest, longest = (np.minimum(past.lengths, bound) for bound in self._bounds)
        lengths = rng.integers(shortest, longest, endpoint=True)
        starts = rng.integers(past.starts, past.stops - lengths, endpoint=True)
        return view.inputs(self._timelines, replace(past, starts=starts, stops=starts + lengths))

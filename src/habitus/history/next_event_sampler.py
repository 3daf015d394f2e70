"""Training examples: a user's history up to a cut, and what came next."""

from dataclasses import replace

import numpy as np
import torch

from habitus.draws import draw_columns
from habitus.history.batch import Batch, Targets
from habitus.history.event_index import Timelines
from habitus.history.sampler import Cuts, Draw, Examples, cuts_per_user
from habitus.history.views import View
from habitus.history.window import Past
from habitus.ranges import first_row_from

USERS_PER_CHUNK = 1 << 16


class NextEvents(Examples):
    """Draws cuts in the users' pasts. A cut is a time, so it never splits a basket.

    Users are numbered as in `past`, which keeps those with events at two different times.
    """

    def __init__(self, past: Past, timelines: Timelines, cuts: Cuts) -> None:
        self._timelines, self._cuts = timelines, cuts
        past = past[past.lengths > 0]
        # The events that can follow a cut: all but those at the user's first time.
        later = replace(past, starts=self._after(past.starts, past.stops))
        choices = np.concatenate([
            self._ranges(later[first : first + USERS_PER_CHUNK])[1].sum(axis=1)
            for first in range(0, len(past), USERS_PER_CHUNK)
        ])  # fmt: skip
        self.past, self._later = past[choices > 0], later[choices > 0]
        self.per_epoch = cuts_per_user(cuts, choices[choices > 0])

    def batch(self, draw: Draw, view: View, rng: np.random.Generator) -> Batch:
        past = self.past[draw.users]
        cuts = past.store.time[self._draw_events(self._later[draw.users], rng)]
        before, after = past.until(cuts), past.since(cuts)
        return replace(
            view.inputs(self._timelines, before),
            targets=self._targets(after, rng),
            future=view.future(self._timelines, after, cuts),
        )

    def _ranges(self, events: Past) -> tuple[np.ndarray, np.ndarray]:
        """[B, S] each: the first place and the count of the events in each source's timeline."""
        firsts = self._timelines.places(events.starts)
        return firsts, self._timelines.places(events.stops) - firsts

    def _after(self, rows: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """The first row that is later in time than each of `rows`."""
        store = self._timelines.store
        return first_row_from(store.time, rows, stops, store.time[rows] + 1)

    def _draw_events(self, events: Past, rng: np.random.Generator) -> np.ndarray:
        """The row of the event that each cut comes just before."""
        firsts, counts = self._ranges(events)
        if self._cuts == "last":
            lasts = self._timelines.rows(firsts + counts - 1)
            return np.where(counts > 0, lasts, -1).max(axis=1)
        pick = np.arange(len(events)), draw_columns(counts, rng)
        return self._timelines.rows(firsts[pick] + rng.integers(counts[pick]))

    def _targets(self, future: Past, rng: np.random.Generator) -> Targets:
        # Events at one time have no true order, so the "next" one is drawn from among them.
        firsts, counts = self._ranges(future)
        example, source = np.nonzero(counts)
        places = firsts[example, source]
        rows = self._timelines.rows(places)
        tie_stops = self._after(rows, future.stops[example])
        ties = self._timelines.places_in(source, tie_stops) - places
        rows = self._timelines.rows(places + rng.integers(ties))

        codes = {}
        for label, drawn in self._timelines.codes(rows).items():
            codes[label] = torch.zeros(counts.shape, dtype=torch.int64)
            codes[label][example, source] = drawn
        time = future.store.time
        at_cut = np.zeros_like(counts)
        at_cut[example, source] = ties * (time[rows] == time[future.starts[example]])
        return Targets(torch.from_numpy(draw_columns(at_cut, rng)), codes)

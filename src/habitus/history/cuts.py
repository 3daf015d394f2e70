"""Training examples: a user's history up to a cut, and what came next."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch

from habitus.errors import HabitusError
from habitus.events.draws import draw_columns
from habitus.history.batch import Batch, Targets
from habitus.history.past import Past, first_row_from
from habitus.history.timelines import Timelines
from habitus.history.views import View

Cuts = Literal["auto", "last"] | int

# With `cuts=auto`, a small log gives several cuts a user, for an epoch of about this many.
AUTO_EPOCH_EXAMPLES = 16_384
USERS_PER_CHUNK = 1 << 16


class Examples:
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
        if not choices.any():
            raise HabitusError(
                "No user has events at two different times before the cutoff, so there is no "
                "next event to learn from. Check the user and time columns, and the cutoff."
            )
        self.past, self._later = past[choices > 0], later[choices > 0]
        choices = choices[choices > 0]
        self._per_epoch = np.minimum(choices, _cuts_per_user(cuts, choices))

    def held_out(self, share: float, seed: int) -> np.ndarray:
        """Marks the users to validate on. At least one is left to train on."""
        users = len(self.past)
        return np.random.default_rng(seed).permutation(users) < min(share * users, users - 1)

    def repeats(self, users: np.ndarray) -> np.ndarray:
        """Each of `users` once for every cut that they give in an epoch."""
        return np.repeat(users, self._per_epoch[users])

    def batch(self, users: np.ndarray, view: View, rng: np.random.Generator) -> Batch:
        past = self.past[users]
        cuts = past.store.time[self._draw_events(self._later[users], rng)]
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
        return first_row_from(store, rows, stops, store.time[rows] + 1)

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


def _cuts_per_user(cuts: Cuts, choices: np.ndarray) -> int:
    if cuts != "auto":
        return 1 if cuts == "last" else cuts
    most = 1
    while most < choices.max() and np.minimum(choices, most).sum() < AUTO_EPOCH_EXAMPLES:
        most += 1 + most // 16
    return most

"""Training examples: a user's history up to a cut, and what came next."""

from dataclasses import replace

import numpy as np
import torch

from habitus.draws import draw_columns
from habitus.history.batch import NO_SOURCE, Batch, Targets
from habitus.history.event_index import EventIndex
from habitus.history.sampler import BatchPlan, Cuts, Sampler, cuts_per_user
from habitus.history.views import View
from habitus.history.window import HistoryWindow
from habitus.ranges import first_row_from

USERS_PER_CHUNK = 1 << 16


class NextEventSampler(Sampler):
    """Draws cuts in the users' histories. A cut is a time, so it never splits a basket.

    Users are numbered as in `history`, which keeps those with events at two different times.
    """

    def __init__(self, history: HistoryWindow, event_index: EventIndex, cuts: Cuts) -> None:
        self._event_index, self._cuts = event_index, cuts
        history = history[history.lengths > 0]
        # The events that can follow a cut: all but those at the user's first time.
        later = replace(history, starts=_after(history, history.starts, history.stops))
        choices = np.concatenate([
            _ranges(event_index, later[first : first + USERS_PER_CHUNK])[1].sum(axis=1)
            for first in range(0, len(history), USERS_PER_CHUNK)
        ])  # fmt: skip
        self.history, self._later = history[choices > 0], later[choices > 0]
        self.per_epoch = cuts_per_user(cuts, choices[choices > 0])

    def batch(self, plan: BatchPlan, view: View, rng: np.random.Generator) -> Batch:
        history = self.history[plan.users]
        cuts = history.store.time[self._draw_events(self._later[plan.users], rng)]
        before, after = history.until(cuts), history.since(cuts)
        return replace(
            view.inputs(self._event_index, before),
            targets=next_events(self._event_index, after, rng),
            future=view.future(self._event_index, after, cuts),
        )

    def _draw_events(self, events: HistoryWindow, rng: np.random.Generator) -> np.ndarray:
        """The row of the event that each cut comes just before."""
        firsts, counts = _ranges(self._event_index, events)
        if self._cuts == "last":
            lasts = self._event_index.rows(firsts + counts - 1)
            return np.where(counts > 0, lasts, -1).max(axis=1)
        pick = np.arange(len(events)), draw_columns(counts, rng)
        return self._event_index.rows(firsts[pick] + rng.integers(counts[pick]))


def next_events(
    event_index: EventIndex, future: HistoryWindow, rng: np.random.Generator
) -> Targets:
    """Events at one time have no true order, so the "next" one is drawn from among them."""
    firsts, counts = _ranges(event_index, future)
    example, source = np.nonzero(counts)
    indices = firsts[example, source]
    rows = event_index.rows(indices)
    tie_stops = _after(future, rows, future.stops[example])
    ties = event_index.search_in(source, tie_stops) - indices
    rows = event_index.rows(indices + rng.integers(ties))

    codes = {}
    for field, drawn in event_index.codes(rows).items():
        codes[field] = torch.zeros(counts.shape, dtype=torch.int64)
        codes[field][example, source] = drawn
    time = future.store.time
    at_cut = np.zeros_like(counts)
    at_cut[example, source] = ties * (time[rows] == time[future.starts[example]])
    sources = np.where(at_cut.any(axis=1), draw_columns(at_cut, rng), NO_SOURCE)
    return Targets(torch.from_numpy(sources), codes)


def _ranges(event_index: EventIndex, events: HistoryWindow) -> tuple[np.ndarray, np.ndarray]:
    """[B, S] each: where each source's events start in the index, and how many there are."""
    firsts = event_index.search(events.starts)
    return firsts, event_index.search(events.stops) - firsts


def _after(events: HistoryWindow, rows: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The first row that is later in time than each of `rows`."""
    return first_row_from(events.store.time, rows, stops, events.store.time[rows] + 1)

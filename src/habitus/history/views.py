"""Views: the ways that a method can have a history laid out in a batch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from habitus.events.ranges import expand_ranges
from habitus.history.batch import Batch
from habitus.history.past import Past
from habitus.history.timelines import Timelines


class View(ABC):
    # For an exported graph: how a history becomes sequences, and the columns beyond the usual.
    layout: ClassVar[str] = ""
    extra_inputs: ClassVar[dict[str, str]] = {}

    @abstractmethod
    def inputs(self, timelines: Timelines, past: Past) -> Batch:
        """One example for each entry of `past`."""

    def future(self, timelines: Timelines, after: Past, cuts: np.ndarray) -> Batch | None:
        """What a method wants of the events from each training cut on, besides the next one."""
        return None


@dataclass(frozen=True)
class SourceView(View):
    layout = """The newest `length` events of each source, in the vocabulary's order; or without
        `by_source`, of all sources together."""

    length: int  # the newest events kept in each sequence
    by_source: bool  # a sequence for each source, or one for all of them

    def inputs(self, timelines: Timelines, past: Past) -> Batch:
        stops = timelines.places(past.stops)
        lengths = np.minimum(stops - timelines.places(past.starts), self.length)
        rows = timelines.rows(expand_ranges((stops - lengths).ravel(), lengths.ravel()))
        if not self.by_source:
            totals = lengths.sum(axis=1)
            by_time = rows[np.lexsort((rows, np.repeat(np.arange(len(past)), totals)))]
            newest = np.minimum(totals, self.length)
            rows = by_time[expand_ranges(np.cumsum(totals) - newest, newest)]
            lengths = newest[:, None]
        return timelines.gather(past, rows, lengths)

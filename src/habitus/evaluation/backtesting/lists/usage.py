"""Which items users had before a cutoff, and which they went on to use."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.prediction.features.affinity import ItemVisits
from habitus.prediction.recommending.usage import find_sorted
from habitus.ranges import in_chunks
from habitus.store.parts import CHUNK_ROWS
from habitus.tasks.context import TaskContext


@dataclass(frozen=True)
class Uses:
    """A row for each visit of a user to an item, with each user's oldest first."""

    keys: np.ndarray  # `entry << 32 | item`: an entry of the history, and the store's code
    ages: np.ndarray  # in horizons

    @classmethod
    def of(cls, context: TaskContext, history: HistoryWindow) -> Self:
        visits = ItemVisits.of(context, history)
        has_item = visits.items > 0
        keys = visits.users << 32 | visits.items
        return cls(keys[has_item], visits.days[has_item] * DAY / context.windows.horizon)


@dataclass(frozen=True)
class Outcomes:
    """Of some users, around the context's cutoff."""

    past: Uses
    used: np.ndarray  # the sorted keys of the horizon, each once
    is_repeat: np.ndarray  # for each of those

    @classmethod
    def of(cls, context: TaskContext, users: np.ndarray) -> Self:
        past = Uses.of(context, context.users.history(users, context.cutoff))
        used = np.unique(Uses.of(context, horizon_of(context, users)).keys)
        return cls(past, used, find_sorted(np.unique(past.keys), used) >= 0)


def horizon_of(context: TaskContext, users: np.ndarray) -> HistoryWindow:
    until_its_end = context.users.history(users, context.cutoff + context.windows.horizon)
    return until_its_end.since(np.full(len(users), context.cutoff))


def in_parts(context: TaskContext, users: np.ndarray) -> Iterator[np.ndarray]:
    """Few enough at a time for their events to fit in memory."""
    lengths = np.diff(context.store.offsets)[users]
    return (users[some] for some in in_chunks(lengths, CHUNK_ROWS) if some.stop > some.start)

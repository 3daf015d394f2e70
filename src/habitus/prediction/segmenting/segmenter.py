"""Fitted segments, which can place the users of any log, and their folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.model.trained import Model
from habitus.outputs import FolderFormat
from habitus.prediction.features.events import Events
from habitus.prediction.fitted import Fitted
from habitus.prediction.fitting import check_some_activity
from habitus.prediction.folder import MODEL
from habitus.prediction.saving import load_fitted, save_fitted
from habitus.prediction.segmenting.behaviour import TIMES, Behaviour
from habitus.prediction.segmenting.partition import Partition
from habitus.prediction.segmenting.space import Space
from habitus.prediction.segmenting.traits import find_traits, name_segments
from habitus.progress import progress_bar
from habitus.ranges import first_ranges
from habitus.store.store import Store
from habitus.tasks.activity import Activity

SEGMENTER_FORMAT = FolderFormat("segmenter", version=1, subfolders=(MODEL,))
SAMPLED_USERS, SAMPLED_EVENTS, USERS_AT_ONCE = 20_000, 6_000_000, 20_000


class ActivityRule(Fitted):
    """Which events count."""

    actions: list[str]
    passive: list[str]
    where: str | None

    def on(self, store: Store, is_strict: bool) -> Activity:
        return Activity(store, self.actions, self.passive, self.where, is_strict)


class Sample(NamedTuple):
    """Some users in a random order, and what is read of them."""

    history: HistoryWindow
    behaviour: Behaviour
    vectors: np.ndarray | None


@dataclass(frozen=True)
class Reader:
    """Reads from histories what a `Space` needs."""

    activity: Activity
    lookback: int
    model: Model | None
    device: str | None

    def read(self, history: HistoryWindow) -> Sample:
        vectors = self.model.apply(history, self.device) if self.model else None
        history = history.since(history.cutoffs - self.lookback)
        parts = [Behaviour.of(e, self.activity, self.lookback) for e in Events.in_chunks(history)]
        return Sample(history, Behaviour.stack(parts), vectors)

    def sample(self, history: HistoryWindow) -> Sample:
        history = history[np.random.default_rng(0).permutation(len(history))]
        return self.read(history[first_ranges(history.lengths, SAMPLED_USERS, SAMPLED_EVENTS)])


class Segmenter(Fitted):
    names: list[str]
    rule: ActivityRule
    space: Space
    partition: Partition
    until: int  # the cutoff that it was fitted at
    last_event: int
    # The cutoff that it was last used at, and each segment's users then.
    at: int
    sizes: list[int]

    @classmethod
    def fit(
        cls, history: HistoryWindow, reader: Reader, rule: ActivityRule, count: int | None
    ) -> "Segmenter":
        store, cutoff = history.store, int(history.cutoffs[0])
        # Those who were only sent things would form a cluster, and tell nothing.
        in_reach = history.since(history.cutoffs - reader.lookback)
        check_some_activity(reader.activity, in_reach)
        _, behaviour, vectors = reader.sample(history[reader.activity.count(in_reach) > 0])
        with threadpool_limits(1):  # so that the result does not depend on the machine's cores
            space = Space.fit(behaviour, vectors, store, reader.lookback)
            points = space.points(behaviour, vectors, store)
            partition = Partition.fit(points, count)
        if (found := len(partition.numbers)) < (count or 0):
            raise HabitusError(
                f"The users' behaviour can be told apart in only {found} of the {count} segments. "
                "Ask for fewer, or leave out --segments."
            )
        traits = find_traits(behaviour, partition.assign(points), found, space, store)
        return cls(
            names=name_segments(traits), rule=rule, space=space, partition=partition, until=cutoff,
            last_event=store.time[history.stops - 1].max(), at=cutoff, sizes=[],
        )  # fmt: skip

    def assign(self, history: HistoryWindow, reader: Reader) -> np.ndarray:
        """Each entry's segment, from 0; or -1 if it has no events."""
        segments, users = np.full(len(history), -1), np.flatnonzero(history.lengths)
        with progress_bar() as bar:
            for first in bar.track(range(0, len(users), USERS_AT_ONCE), description="Segmenting"):
                some = users[first : first + USERS_AT_ONCE]
                segments[some] = self.partition.assign(self.points(reader.read(history[some])))
        return segments

    def points(self, sample: Sample) -> np.ndarray:
        return self.space.points(sample.behaviour, sample.vectors, sample.history.store)

    def fields(self) -> list[str]:
        """The log's optional columns that it reads."""
        named = [taste.field for taste in self.space.tastes if taste.field not in TIMES]
        return named + ["value"] * (self.space.usual_value is not None)

    def save(self, folder: Path, model: Model | None) -> None:
        save_fitted(SEGMENTER_FORMAT, folder, self, model, names=self.names)

    @classmethod
    def load(cls, folder: Path) -> tuple["Segmenter", Model | None]:
        return load_fitted(SEGMENTER_FORMAT, folder, cls)

"""What holds for items in general. One item has few adopters to learn from, and many have more."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.prediction.ensemble.links import Link
from habitus.prediction.ensemble.members import Examples, Linear
from habitus.prediction.features.affinity import ALIKE, CATEGORY, OWN, RISING, ItemVisits
from habitus.prediction.features.counts import FREQUENCY, RECENCY, TENURE, VALUE, VARIETY, VOLUME
from habitus.prediction.features.named import Feature, Features, Topic
from habitus.prediction.features.predictor_features import PredictorFeatures
from habitus.prediction.features.rates import SIZE, TREND
from habitus.prediction.training_set import GOLDEN, earlier_cutoffs
from habitus.ranges import first_ranges
from habitus.store.in_memory import name_key
from habitus.tasks.base import LabelTable
from habitus.tasks.items import Adopt, ItemTask

PEERS, PEER_STEP = 32, 3  # every third of the items that most users had lately
USERS, EVENTS, POSITIVES, NEGATIVES = 3000, 1_500_000, 60, 150
GENERAL = (RECENCY, FREQUENCY, TENURE, TREND, VOLUME, VARIETY, VALUE, SIZE)
PENALTY, HALF_LIFE = 100, 4
MIN_ADOPTERS = 3  # of an earlier launch
LAUNCH_WEIGHT, LAUNCH_USERS = 0.8, 20  # for an item with no users; and how many halve it


class PooledModels:
    """Linear models over pairs of user and item, with an intercept for each item and cutoff."""

    def __init__(self, features: PredictorFeatures, task: ItemTask) -> None:
        """`task` is any about an item."""
        self._features, self._task = features, task
        self._fitted: dict[tuple[type, float], Linear | None] = {}

    def fit(self, task: ItemTask, names: Sequence[Feature], age: float) -> Linear | None:
        """For the same question about other items, from cutoffs of at least that age. It reads a
        matrix with the features `names`."""
        if not (line := self.line(task, age)):
            return None
        _, general, pairs, _ = self._windows[0]
        columns = [names.index(name) for name in (*general.names, *self._read(pairs[0]).names)]
        return line.model_copy(update={"columns": columns})

    def line(self, task: ItemTask, age: float) -> Linear | None:
        """As `fit`, for a matrix of its own features."""
        if (key := (type(task), age)) not in self._fitted:
            self._fitted[key] = self._fit(task, age)
        return self._fitted[key]

    def _fit(self, task: ItemTask, least_age: float) -> Linear | None:
        parts: list[tuple[np.ndarray, ...]] = []
        for age, general, pairs, labels in self._windows:
            for pair, y in zip(pairs, labels, strict=True) if age >= least_age else ():
                is_eligible = self._is_eligible(task, pair.column(OWN, "recency") * DAY)
                positives, negatives = (np.flatnonzero(is_eligible & side) for side in (y, ~y))
                if min(len(positives), len(negatives)) > 1:
                    rows = np.append(
                        positives[:POSITIVES], negatives[: min(NEGATIVES, 6 * len(positives))]
                    )
                    x = np.hstack([general.matrix[rows], self._read(pair).matrix[rows]])
                    parts.append(
                        (x, y[rows], np.full(len(rows), len(parts)), np.full(len(rows), age))
                    )
        if not parts:
            return None
        x, y, groups, ages = map(np.concatenate, zip(*parts, strict=True))
        weights = 0.5 ** ((ages - least_age) / HALF_LIFE)
        examples = Examples(Link.LOGIT, x, y * 1.0, weights, np.zeros(len(y)), groups, ages)
        if least_age and (line := self.line(task, 0)):
            return line.refitted(examples, PENALTY)
        return Linear.fit(examples, list(range(x.shape[1])), PENALTY)

    @cached_property
    def _windows(self) -> list[tuple[float, Features, list[Features], list[np.ndarray]]]:
        """At each cutoff: its age, some users' features, and for each peer, theirs and labels."""
        features, context, windows = self._features, self._features.context, []
        store, horizon, cutoffs = (
            context.store,
            context.windows.horizon,
            earlier_cutoffs(context, True),
        )
        for index, cutoff in enumerate(cutoffs):
            population = features.population(cutoff)
            order = np.argsort((features.priorities + GOLDEN * index) % 1, kind="stable")
            history = HistoryWindow.before(store, cutoff, order)
            is_recent = history.since(history.cutoffs - 6 * horizon).lengths > 0
            users = order[is_recent][first_ranges(history.lengths[is_recent], USERS, EVENTS)]
            if not len(users):
                continue
            future = ItemVisits.of(context, self._task.future(cutoff)[users])
            if not len(peers := self._peers(cutoff, future)):
                continue
            rows = LabelTable.of(users, cutoff, np.zeros(len(users)))
            activity = features.table(self._task, rows, ["activity"]).blocks["activity"]
            general = _of_topics(activity, GENERAL)
            categories = features.category_names(context.item_categories[peers].tolist())
            affinity = population.affinity(
                store.names("item").take(peers - 1).to_pylist(), categories
            )
            pairs = affinity.features(context, context.users.history(users, cutoff))
            labels = [
                np.bincount(future.users[future.items == p], minlength=len(users)) > 0
                for p in peers
            ]
            windows.append(((cutoffs[0] - cutoff) / horizon, general, pairs, labels))
        return windows

    def _is_eligible(self, task: ItemTask, idle: np.ndarray) -> np.ndarray:
        return task.is_eligible_after(idle)

    def _peers(self, cutoff: int, future: ItemVisits) -> np.ndarray:
        """The codes of the items to learn from."""
        users = self._features.population(cutoff).late_users
        peers = np.argsort(-users, kind="stable")[: PEERS * PEER_STEP]
        peers = peers[users[peers] > 0]
        return peers[:: max(1, len(peers) // PEERS)]

    def _read(self, pair: Features) -> Features:
        """Those of a pair's features that the models go by."""
        return pair

    @cached_property
    def launches(self) -> "LaunchModels | None":
        return LaunchModels(self._features, self._task) if self._features.context.items else None


class LaunchModels(PooledModels):
    """For an item that next to nobody has used: who took up the log's earlier new items, by what
    the table of items says of them. Where there were few, the least used stand in."""

    @staticmethod
    def weight(task: ItemTask) -> float:
        """In a task's blend. It fades as the item gets users of its own to go by."""
        context = task.context
        names = pa.array(list(map(name_key, task.target.items)), pa.string())
        if not (context.items and context.items.lists(names, context.cutoff).any()):
            return 0
        uses = task.uses[context.store.time[task.uses] < context.cutoff]
        users = len(np.unique(context.store.users_of(uses)))
        if isinstance(task, Adopt):
            return LAUNCH_WEIGHT * 0.5 ** (users / LAUNCH_USERS) * (users < 6 * LAUNCH_USERS)
        return LAUNCH_WEIGHT * (users == 0)  # since it does not know who has the item

    def _is_eligible(self, task: ItemTask, idle: np.ndarray) -> np.ndarray:
        return np.isnan(idle)

    def _peers(self, cutoff: int, future: ItemVisits) -> np.ndarray:
        context, earlier = self._features.context, self._features.population(cutoff).users
        assert context.items
        items = np.unique(future.users << 32 | future.items) & 0xFFFF_FFFF
        peers, users = np.unique(items[items > 0], return_counts=True)
        is_listed = context.items.lists(context.store.names("item").take(peers - 1), cutoff)
        # Popular launches teach more, and those with any users of their own come last.
        order = np.lexsort((-users, earlier[peers]))
        return peers[order[(is_listed & (users >= MIN_ADOPTERS))[order]][:PEERS]]

    def _read(self, pair: Features) -> Features:
        return _of_topics(pair, (ALIKE, CATEGORY, RISING))


def _of_topics(features: Features, topics: Sequence[Topic]) -> Features:
    kept = [index for index, name in enumerate(features.names) if name.topic in topics]
    return Features(features.matrix[:, kept], [features.names[index] for index in kept])

"""What holds for items in general. One item has few adopters to learn from, and many have more."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.prediction.ensemble.links import Link
from habitus.prediction.ensemble.members import Examples, Linear
from habitus.prediction.features.affinity import OWN, ItemVisits
from habitus.prediction.features.counts import FREQUENCY, RECENCY, TENURE, VALUE, VARIETY, VOLUME
from habitus.prediction.features.named import Feature, Features
from habitus.prediction.features.predictor_features import PredictorFeatures
from habitus.prediction.features.rates import SIZE, TREND
from habitus.prediction.training_set import GOLDEN, earlier_cutoffs
from habitus.ranges import first_ranges
from habitus.tasks.base import LabelTable
from habitus.tasks.items import ItemTask

PEERS, PEER_STEP = 32, 3  # every third of the items that most users had lately
USERS, EVENTS, POSITIVES, NEGATIVES = 3000, 1_500_000, 60, 150
GENERAL = (RECENCY, FREQUENCY, TENURE, TREND, VOLUME, VARIETY, VALUE, SIZE)
PENALTY, HALF_LIFE = 100, 4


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
        columns = [names.index(name) for name in (*general.names, *pairs[0].names)]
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
                is_eligible = task.is_eligible_after(pair.column(OWN, "recency") * DAY)
                positives, negatives = (np.flatnonzero(is_eligible & side) for side in (y, ~y))
                if min(len(positives), len(negatives)) > 1:
                    rows = np.append(
                        positives[:POSITIVES], negatives[: min(NEGATIVES, 6 * len(positives))]
                    )
                    x = np.hstack([general.matrix[rows], pair.matrix[rows]])
                    parts.append(
                        (x, y[rows], np.full(len(rows), len(parts)), np.full(len(rows), age))
                    )
        if not parts:
            return None
        x, y, groups, ages = map(np.concatenate, zip(*parts, strict=True))
        weights = 0.5 ** ((ages - least_age) / HALF_LIFE)
        examples = Examples(Link.LOGIT, x, y * 1.0, weights, np.zeros(len(y)), groups, ages)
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
            peers = np.argsort(-population.late_users, kind="stable")[: PEERS * PEER_STEP]
            peers = peers[population.late_users[peers] > 0]
            peers = peers[:: max(1, len(peers) // PEERS)]
            order = np.argsort((features.priorities + GOLDEN * index) % 1, kind="stable")
            history = HistoryWindow.before(store, cutoff, order)
            is_recent = history.since(history.cutoffs - 6 * horizon).lengths > 0
            users = order[is_recent][first_ranges(history.lengths[is_recent], USERS, EVENTS)]
            if not (len(peers) and len(users)):
                continue
            rows = LabelTable.of(users, cutoff, np.zeros(len(users)))
            activity = features.table(self._task, rows, ["activity"]).blocks["activity"]
            kept = [i for i, name in enumerate(activity.names) if name.topic in GENERAL]
            general = Features(activity.matrix[:, kept], [activity.names[i] for i in kept])
            categories = features.category_names(context.item_categories[peers].tolist())
            affinity = population.affinity(
                store.names("item").take(peers - 1).to_pylist(), categories
            )
            pairs = affinity.features(context, context.users.history(users, cutoff))
            future = ItemVisits.of(context, self._task.future(cutoff)[users])
            labels = [
                np.bincount(future.users[future.items == p], minlength=len(users)) > 0
                for p in peers
            ]
            windows.append(((cutoffs[0] - cutoff) / horizon, general, pairs, labels))
        return windows

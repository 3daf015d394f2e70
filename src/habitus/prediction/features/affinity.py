"""How users stand with an item: their own use of it and its category, and what else they use.

A *profile* is a user's decayed visits to each item, as TF-IDF of about unit length. Ridge
regressions over all users, from their profiles to whether they use the item, say which other items
point to it, as one column of EASE would (Steck, 2019).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.prediction.features.events import Events
from habitus.prediction.features.named import Features, Topic
from habitus.prediction.features.rates import visit_length
from habitus.prediction.fitted import Array, Fitted
from habitus.ranges import first_ranges, starts_run
from habitus.store.parts import index_in
from habitus.tasks.context import TaskContext

MAX_ITEMS, MIN_USERS = 8192, 3  # of a profile, and of an item in it
POPULATION_USERS, POPULATION_EVENTS, POPULATION_HORIZONS = 10_000, 1_500_000, 3
LASTING, RECENT, LATEST = 8, 2, 0.3  # the profiles' time scales, in horizons
# The features: a profile's time scale, and the regression that it is put through.
SCORES = (
    (LASTING, 0),
    (LASTING, 1),
    (LASTING, 2),
    (RECENT, 3),
    (RECENT, 4),
    (LATEST, 0),
    (LATEST, 2),
)

RELATED = Topic(
    "Use of related items",
    "uses {affinity_0:more} of the items that go with this one than most users",
)
RISING = Topic("Use of rising items", "uses items whose popularity is {momentum:rising}")
OWN = Topic(
    "Use of this item",
    "used this item on {visits:visit}; most recently {recency:days} ago; usually every {gap:every}",
    otherwise="last used this item {recency:days} ago",
    absent="has never used this item",
    is_watched=False,
)
CATEGORY = Topic(
    "Use of its category",
    "used this item's category on {visits:visit}; most recently {recency:days} ago",
    otherwise="last used this item's category {recency:days} ago",
    absent="has never used this item's category",
    is_watched=False,
)


@dataclass(frozen=True)
class ItemVisits:
    """A row for each visit of a user to an item, sorted by user and then by age, oldest first."""

    size: int
    users: np.ndarray
    items: np.ndarray  # the store's codes
    categories: np.ndarray
    ages: np.ndarray  # in horizons, rounded up to whole visits
    days: np.ndarray  # the exact age of the visit's last event with the item

    @classmethod
    def of(cls, context: TaskContext, history: HistoryWindow) -> Self:
        horizon, parts, first = context.windows.horizon / DAY, [], 0
        length = visit_length(horizon)
        for events in Events.in_chunks(history):
            events = events.where(context.activity.is_active(events.rows))
            items, steps = events.codes("item"), np.ceil(events.ages / length)
            visit = np.cumsum(starts_run(events.segment_ids, steps))
            kept = len(items) - 1 - np.unique((visit << 32 | items)[::-1], return_index=True)[1]
            ages = steps[kept] * length / horizon
            parts.append(
                (
                    first + events.segment_ids[kept],
                    items[kept],
                    events.codes("category")[kept],
                    ages,
                    events.ages[kept],
                )
            )
            first += events.size
        return cls(len(history), *map(np.concatenate, zip(*parts, strict=True)))

    def matrix(self, columns: np.ndarray, width: int, weights: np.ndarray) -> sparse.csr_array:
        """[users, width]: summed weights. `columns` has one for each item code, or -1."""
        at = (columns[self.items] >= 0) & (weights != 0)
        cells = self.users[at], columns[self.items[at]]
        return sparse.csr_array((weights[at].astype(np.float32), cells), (self.size, width))

    def profiles(
        self, columns: np.ndarray, idf: np.ndarray, scale: float, lag: float = 0
    ) -> sparse.csr_array:
        """As they stood `lag` horizons before the cutoff."""
        x = self.matrix(
            columns, len(idf), np.exp(-(self.ages - lag).clip(0) / scale) * (self.ages > lag)
        )
        x.data = np.log1p(x.data) * idf[x.indices].astype(np.float32)
        x.data /= np.sqrt((x * x).sum(axis=1) + 1).repeat(np.diff(x.indptr))
        return x

    def use(self, is_wanted: np.ndarray) -> dict[str, np.ndarray]:
        """The rhythm of each user's visits among the marked rows."""
        users, ages = self.users[is_wanted], self.ages[is_wanted]
        is_new = starts_run(users, ages)
        users, ages = users[is_new], ages[is_new]
        is_first = starts_run(users)

        def total(weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(users, weights, self.size).astype(float)

        visits = total()
        first, last = (
            np.where(visits, total(ages * at), np.nan) for at in (is_first, np.roll(is_first, -1))
        )
        rates = np.column_stack([total(np.exp(-ages / scale)) for scale in (0.25, 1, 3)])
        days = np.full(self.size, np.nan)
        np.fmin.at(days, self.users[is_wanted], self.days[is_wanted])
        return {"visits": visits, "rate": rates, "last": last, "first": first, "days": days}


class Affinity(Fitted):
    """What all users' histories, at one cutoff, say about some target items."""

    items: list[str]  # those in a profile
    idf: Array
    momentum: Array  # the log of how many more users each had lately than a horizon before
    targets: list[str]
    categories: list[str]  # each target's, or ''
    weights: Array  # [regressions, items, targets]

    def features(self, context: TaskContext, visits: ItemVisits) -> list[Features]:
        """For each target."""
        store, horizon = context.store, context.windows.horizon / DAY
        columns = np.append(-1, index_in(store.names("item"), pa.array(self.items, pa.string())))
        profiles = {s: visits.profiles(columns, self.idf, s) for s in (LASTING, RECENT, LATEST)}
        weights = self.weights.reshape(-1 if self.items else 5, len(self.items), len(self.targets))
        scores = np.stack([profiles[scale] @ weights[n] for scale, n in SCORES], axis=2)
        rising = RISING(momentum=profiles[LASTING] @ self.momentum)
        every = visits.use(np.ones(len(visits.users), bool))

        def described(topic: Topic, is_wanted: np.ndarray) -> Features:
            use = visits.use(is_wanted)
            gap = (use["first"] - use["last"]) / (use["visits"] - 1)
            return topic(
                visits=use["visits"], rate=use["rate"], recency=use["days"],
                first=use["first"] * horizon, gap=gap * horizon, overdue=use["last"] / gap,
                fraction=use["visits"] / (every["visits"] + 1),
                lately=use["rate"][:, 2] / (every["rate"][:, 2] + 0.3),
                passed_over=use["last"] - every["last"],
            )  # fmt: skip

        targets = zip(self.targets, self.categories, strict=True)
        with np.errstate(invalid="ignore", divide="ignore"):
            by_category = {
                name: described(CATEGORY, visits.categories == (store.code("category", name) or -1))
                for name in set(self.categories)
            }
            return [
                Features.join([
                    RELATED(affinity=scores[:, index]), rising, by_category[category],
                    described(OWN, visits.items == (store.code("item", item) or -1)),
                ])
                for index, (item, category) in enumerate(targets)
            ]  # fmt: skip


class Population:
    """A sample of the users who were active shortly before a cutoff."""

    def __init__(self, context: TaskContext, cutoff: int, order: np.ndarray) -> None:
        """`order` has the store's users, in a random order."""
        self.store, history = context.store, HistoryWindow.before(context.store, cutoff, order)
        lately = history.since(history.cutoffs - POPULATION_HORIZONS * context.windows.horizon)
        history = history[lately.lengths > 0]
        history = history[first_ranges(history.lengths, POPULATION_USERS, POPULATION_EVENTS)]
        self.visits = visits = ItemVisits.of(context, history)
        every = np.append(-1, np.arange(1, len(self.store.names("item")) + 1))

        def users_of(at: np.ndarray) -> sparse.csc_array:
            return (visits.matrix(every, len(every), at) > 0).tocsc()

        ages = visits.ages
        self._ever, self._late, self._early = map(users_of, (ages > 0, ages <= 1, ages > 1))
        users, self.late_users = self._ever.sum(axis=0), self._late.sum(axis=0)
        commonest = np.argsort(-users, kind="stable")[:MAX_ITEMS]
        self.items = np.sort(commonest[users[commonest] >= MIN_USERS])
        self._columns = np.full(len(every), -1)
        self._columns[self.items] = np.arange(len(self.items))
        self._idf = np.log((visits.size + 1) / (users[self.items] + 1)) ** 0.5
        before = users_of((ages > 1) & (ages <= 2)).sum(axis=0)
        self._momentum = np.log((self.late_users + 1) / (before + 1))[self.items]

    def affinity(self, targets: Sequence[str], categories: Sequence[str]) -> Affinity:
        codes = [self.store.code("item", name) for name in targets]
        ever, late, early = (m[:, codes].toarray() for m in (self._ever, self._late, self._early))
        now = self.visits.profiles(self._columns, self._idf, LASTING)
        then = self.visits.profiles(self._columns, self._idf, RECENT, lag=1)
        is_other, everyone = self.items[:, None] != codes, np.ones_like(ever)
        weights = [
            _ridge(now, ever, everyone, is_other, 3),
            _ridge(now, ever, everyone, is_other, 100, steps=2),
            _ridge(now, late, everyone, is_other, 10),
            _ridge(then, late, everyone, is_other, 10),  # what led to using it,
            _ridge(then, late, ~early, is_other, 10),  # and to taking it up
        ]
        return Affinity(
            items=self.store.names("item").take(self.items - 1).to_pylist(), idf=self._idf,
            momentum=self._momentum, targets=list(targets), categories=list(categories),
            weights=np.array(weights),
        )  # fmt: skip


def _ridge(
    x: sparse.csr_array, y: np.ndarray, counts: np.ndarray, is_free: np.ndarray, penalty: float,
    steps: int = 8,
) -> np.ndarray:  # fmt: skip
    """[items, targets], by conjugate gradients on all targets at once. For each, only the users
    that `counts` marks and the items that `is_free` marks take part."""

    def centred(z: np.ndarray) -> np.ndarray:
        return ((z - (z * counts).sum(axis=0) / (counts.sum(axis=0) + 1)) * counts).astype(
            np.float32
        )

    y = centred(y)
    direction = residual = is_free * (x.T @ y)
    weights, size = np.zeros_like(residual), (residual**2).sum(axis=0) + 1e-20
    for _ in range(steps):
        image = is_free * (x.T @ centred(x @ direction)) + penalty * direction
        length = size / ((direction * image).sum(axis=0) + 1e-20)
        weights, residual = weights + length * direction, residual - length * image
        before, size = size, (residual**2).sum(axis=0) + 1e-20
        direction = residual + size / before * direction
    return weights / np.sqrt((y**2).sum(axis=0) / max(1, len(y)) + 1e-4)

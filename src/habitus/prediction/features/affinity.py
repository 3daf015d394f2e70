"""How users stand with an item: their own use of it and its category, and what else they use.

A *profile* is a user's decayed visits to each item, as TF-IDF of about unit length. Ridge
regressions over all users, from their profiles to whether they use the item, say which other items
point to it, as one column of EASE would (Steck, 2019).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from joblib import Parallel, cpu_count, delayed
from pydantic import Field
from scipy import sparse

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.prediction.features.events import Events
from habitus.prediction.features.named import Features, Topic
from habitus.prediction.features.products import times
from habitus.prediction.features.rates import visit_length
from habitus.prediction.features.resemblance import ASPECT_WEIGHTS, Resemblance, resembling
from habitus.prediction.fitted import Array, Fitted, Packed
from habitus.ranges import ends_run, first_ranges, sort_pairs, starts_run
from habitus.store.in_memory import name_key
from habitus.store.parts import index_in
from habitus.tasks.activity import Activity
from habitus.tasks.context import TaskContext
from habitus.tasks.targets import Target, as_target
from habitus.training.devices import one_thread

MAX_ITEMS, MIN_USERS = 8192, 3  # of a profile, and of an item in it
POPULATION_USERS, POPULATION_EVENTS, POPULATION_HORIZONS = 10_000, 1_500_000, 3
TARGETS_AT_ONCE = 64  # so that memory does not grow with users x targets
NAMED, MAX_MEMBERS = 2, 200  # of the items like a target, in a reason; and of a list's, compared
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
ALIKE = Topic(
    "Use of items that resemble it",
    "uses {overall:more} of the items that resemble this one than most users, such as {subject}",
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
    pairs: np.ndarray  # the index of its user and item, among such pairs in order

    @classmethod
    def of(
        cls, context: TaskContext, history: HistoryWindow, activity: Activity | None = None
    ) -> Self:
        """Of the events that count in `activity`, which is by default the context's."""
        horizon, parts, first, first_pair = context.windows.horizon / DAY, [], 0, 0
        length = visit_length(horizon)
        for events in Events.in_chunks(history):
            events = events.where((activity or context.activity).is_active(events.rows))
            items, steps = events.codes("item"), np.ceil(events.ages / length)
            order, is_last = sort_pairs(events.segment_ids, items)
            pairs = np.empty_like(order)
            # Only the last event of each visit with an item is kept.
            pairs[order] = (is_last.cumsum() - is_last + 1) * (is_last | ends_run(steps[order]))
            kept = np.flatnonzero(pairs > 0)
            parts.append((
                first + events.segment_ids[kept], items[kept].astype(np.int32),
                events.store.column("category")[events.rows[kept]].astype(np.int32),
                steps[kept] * length / horizon, events.ages[kept], first_pair - 1 + pairs[kept],
            ))  # fmt: skip
            first, first_pair = first + events.size, first_pair + is_last.sum()
        return cls(len(history), *map(np.concatenate, zip(*parts, strict=True)))

    def with_target(
        self, context: TaskContext, history: HistoryWindow, target: str | Target
    ) -> Self:
        """Those of the visits in `history` that are to an item or a set."""
        store, target = context.store, as_target(target)
        if target.kind == "where":
            return self.of(context, history, context.where_activity)
        if target.kind == "category":
            is_own = self.categories == (store.code("category", target.name) or -1)
        elif target.kind == "item":
            is_own = self.items == (store.code("item", target.name) or -1)
        else:
            is_own = np.isin(self.items, [store.code("item", name) or -1 for name in target.items])
        at = np.flatnonzero(is_own)
        columns = self.users, self.items, self.categories, self.ages, self.days, self.pairs
        return type(self)(self.size, *(column[at] for column in columns))

    def matrix(self, columns: np.ndarray, width: int, weights: np.ndarray) -> sparse.csr_array:
        """[users, width]: summed weights. `columns` has one for each item code, or -1."""
        users, items = self._of_pairs
        sums, indices = (
            np.bincount(self.pairs, weights, len(users)).astype(np.float32),
            columns[items],
        )
        at = np.flatnonzero((indices >= 0) & (sums != 0))
        bounds = np.searchsorted(users[at], np.arange(self.size + 1))
        x = sparse.csr_array((sums[at], indices[at], bounds), (self.size, width))
        x.sum_duplicates()
        return x

    def users_by_item(self, codes: int, at: np.ndarray) -> np.ndarray:
        """[codes]: how many users each item has among the marked rows."""
        items = self._of_pairs[1]
        is_used = np.zeros(len(items), bool)
        is_used[self.pairs[at]] = True
        return np.bincount(items[is_used & (items > 0)], minlength=codes)

    @cached_property
    def _of_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's user and item."""
        rows = np.zeros(self.pairs.max(initial=-1) + 1, int)
        rows[self.pairs] = np.arange(len(self.pairs))
        return self.users[rows], self.items[rows].astype(int)

    def profiles(
        self, columns: np.ndarray, idf: np.ndarray, scale: float, lag: float = 0
    ) -> sparse.csr_array:
        """As they stood `lag` horizons before the cutoff."""
        # The floor keeps out subnormal numbers, which are slow.
        fading = np.exp(((lag - self.ages) / scale).astype(np.float32).clip(-30, 0))
        x = self.matrix(columns, len(idf), fading * (self.ages > lag))
        x.data = np.log(1 + x.data) * idf.astype(np.float32)[x.indices]
        squares = sparse.csr_array((x.data**2, x.indices, x.indptr), x.shape)
        x.data /= np.sqrt(squares.sum(axis=1) + 1).repeat(np.diff(x.indptr))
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
        days = np.where(visits, np.inf, np.nan)
        np.minimum.at(days, self.users[is_wanted], self.days[is_wanted])
        return {"visits": visits, "rate": rates, "last": last, "first": first, "days": days}


@np.errstate(invalid="ignore", divide="ignore")
def described(
    topic: Topic, use: dict[str, np.ndarray], every: dict[str, np.ndarray], horizon: float
) -> Features:
    """From `ItemVisits.use` of some visits, and of all of the same users'. `horizon` is in days."""
    gap = (use["first"] - use["last"]) / (use["visits"] - 1)
    return topic(
        visits=use["visits"], rate=use["rate"], recency=use["days"],
        first=use["first"] * horizon, gap=gap * horizon, overdue=use["last"] / gap,
        fraction=use["visits"] / (every["visits"] + 1),
        lately=use["rate"][:, 2] / (every["rate"][:, 2] + 0.3),
        passed_over=use["last"] - every["last"],
    )  # fmt: skip


class Affinity(Fitted):
    """What all users' histories, at one cutoff, say about some targets."""

    items: list[str]  # those in a profile
    idf: Array
    momentum: Array  # the log of how many more users each had lately than a horizon before
    targets: list[str | Target]  # a name is an item's
    categories: list[str]  # each target's, or ''
    weights: Packed  # [regressions, items, targets]
    # With a table of items: how much each resembles each target in each aspect, and then what the
    # users of those that do have in common.
    alike: Packed | None = None  # [2 x aspects, items, targets]
    nearest: list[str] = Field(default=[])  # for each target, the titles of those most like it

    def part(self, some: slice) -> Self:
        """For some of the targets."""
        weights = np.reshape(self.weights, (5, len(self.items), len(self.targets)))[:, :, some]
        own = {"targets": self.targets[some], "categories": self.categories[some]}
        alike = None if self.alike is None else self.alike[:, :, some]
        return self.model_copy(update=own | {"weights": weights, "alike": alike})

    def features(self, context: TaskContext, history: HistoryWindow) -> list[Features]:
        """For each target."""
        visits = ItemVisits.of(context, history)
        store, horizon = context.store, context.windows.horizon / DAY
        columns = np.append(-1, index_in(store.names("item"), pa.array(self.items, pa.string())))
        profiles = {s: visits.profiles(columns, self.idf, s) for s in (LASTING, RECENT, LATEST)}
        scores = np.stack([times(profiles[s], self.weights[n]) for s, n in SCORES], axis=2)
        rising = RISING(momentum=profiles[LASTING] @ self.momentum)
        every = visits.use(np.ones(len(visits.users), bool))

        def of(topic: Topic, target: str | Target) -> Features:
            own = visits.with_target(context, history, target)
            return described(topic, own.use(np.ones(len(own.users), bool)), every, horizon)

        def alike(index: int) -> list[Features]:
            if self.alike is None:
                return []
            weights = self.alike[:, :, index].T
            lasting, latest = (profiles[scale] @ weights for scale in (LASTING, LATEST))
            own, tastes = np.split(lasting, 2, axis=1)
            return [
                resembling(ALIKE, own, latest[:, : own.shape[1]]),
                ALIKE(taste=tastes, overall=own @ ASPECT_WEIGHTS),
            ]

        targets = zip(self.targets, self.categories, strict=True)
        by_category = {n: of(CATEGORY, Target("category", n)) for n in set(self.categories)}
        return [
            Features.join([
                RELATED(affinity=scores[:, index]), rising, by_category[category], of(OWN, target),
                *alike(index),
            ])
            for index, (target, category) in enumerate(targets)
        ]  # fmt: skip


class _Profiles(NamedTuple):
    by_user: sparse.csr_array
    by_item: sparse.csr_array  # the same, transposed


class Population:
    """A sample of the users who were active shortly before a cutoff."""

    def __init__(self, context: TaskContext, cutoff: int, order: np.ndarray) -> None:
        """`order` has the store's users, in a random order."""
        self.store, history = context.store, HistoryWindow.before(context.store, cutoff, order)
        lately = history.since(history.cutoffs - POPULATION_HORIZONS * context.windows.horizon)
        history = history[lately.lengths > 0]
        history = history[first_ranges(history.lengths, POPULATION_USERS, POPULATION_EVENTS)]
        self._context, self._history = context, history
        self._cutoff = cutoff
        self.visits = visits = ItemVisits.of(context, history)
        codes = len(self.store.names("item")) + 1
        users_of = partial(visits.users_by_item, codes)

        ages = visits.ages
        users, self.late_users = (users_of(at) for at in (ages > 0, ages <= 1))
        self.users = users  # of each item's code
        commonest = np.argsort(-users, kind="stable")[:MAX_ITEMS]
        self.items = np.sort(commonest[users[commonest] >= MIN_USERS])
        self._columns = np.full(codes, -1)
        self._columns[self.items] = np.arange(len(self.items))
        self._idf = np.log((visits.size + 1) / (users[self.items] + 1)) ** 0.5
        before = users_of((ages > 1) & (ages <= 2))
        self._momentum = np.log((self.late_users + 1) / (before + 1))[self.items]

    @one_thread()  # the regressions run side by side
    def affinity(self, targets: Sequence[str | Target], categories: Sequence[str]) -> Affinity:
        now, then = self._profiles
        weights = []
        alike: list[np.ndarray] = []
        nearest: list[str] = []
        for some in batched(targets, TARGETS_AT_ONCE):
            ever, late, early, is_other = self._outcomes(some)
            everyone, ridge = np.ones_like(ever), delayed(_ridge)
            weights.append(Parallel(min(cpu_count(), 5), prefer="threads")([
                ridge(now, ever, everyone, is_other, 3),
                ridge(now, ever, everyone, is_other, 100, steps=2),
                ridge(now, late, everyone, is_other, 10),
                ridge(then, late, everyone, is_other, 10),  # what led to using it,
                ridge(then, late, ~early, is_other, 10),  # and to taking it up
            ]))  # fmt: skip
            if self._resemblance:
                found = _mean_resemblance(self._resemblance, some) * is_other
                liked = (times(now.by_user, own) for own in found)
                tastes = [_ridge(now, each, everyone, is_other, 100, steps=1) for each in liked]
                alike.append(np.concatenate([found, tastes]))
                nearest += self._resemblance.nearest(found, NAMED)
        return Affinity(
            items=self.store.names("item").take(self.items - 1).to_pylist(), idf=self._idf,
            momentum=self._momentum, targets=list(targets), categories=list(categories),
            weights=np.concatenate(weights, axis=2, dtype=np.float32),
            alike=np.concatenate(alike, axis=2, dtype=np.float32) if alike else None,
            nearest=nearest,
        )  # fmt: skip

    @cached_property
    def _resemblance(self) -> Resemblance | None:
        table, names = self._context.items, self.store.names("item").take(self.items - 1)
        return Resemblance(table, names, self._cutoff) if table else None

    @cached_property
    def _profiles(self) -> list[_Profiles]:
        """At the cutoff, and a horizon before."""
        profiles = partial(self.visits.profiles, self._columns, self._idf)
        return [_Profiles(x, x.T.tocsr()) for x in (profiles(LASTING), profiles(RECENT, lag=1))]

    def _outcomes(self, targets: Sequence[str | Target]) -> tuple[np.ndarray, ...]:
        """[users, targets]: who has used each ever, in the last horizon, and before it. Then
        [items, targets]: the items that are mostly not part of it, and so may point to it."""
        marks = np.zeros((3, self.visits.size, len(targets)), bool)
        is_other = np.zeros((len(self.items), len(targets)), bool)
        totals = np.bincount(self.visits.items, minlength=len(self._columns))[self.items]
        for index, target in enumerate(targets):
            own = self.visits.with_target(self._context, self._history, target)
            for mark, at in zip(marks, (own.ages > 0, own.ages <= 1, own.ages > 1), strict=True):
                mark[own.users[at], index] = True
            counts = np.bincount(own.items, minlength=len(self._columns))[self.items]
            is_other[:, index] = 2 * counts <= totals
        return *marks, is_other


def _mean_resemblance(resemblance: Resemblance, targets: Sequence[str | Target]) -> np.ndarray:
    """[aspects, items, targets]. A list's is the mean of its first items'."""
    members = [list(map(name_key, as_target(target).items[:MAX_MEMBERS])) for target in targets]
    found = (resemblance.to(pa.array(names, pa.string())) for names in members)
    return np.stack([own.sum(axis=2) / max(1, own.shape[2]) for own in found], axis=2)


def _ridge(
    x: _Profiles, y: np.ndarray, counts: np.ndarray, is_free: np.ndarray, penalty: float,
    steps: int = 5,
) -> np.ndarray:  # fmt: skip
    """[items, targets], by conjugate gradients on all targets at once. For each, only the users
    that `counts` marks and the items that `is_free` marks take part."""

    counts, is_free = counts.astype(np.float32), is_free.astype(np.float32)
    totals = counts.sum(axis=0) + 1

    def centred(z: np.ndarray) -> np.ndarray:
        z -= np.einsum("ij,ij->j", z, counts) / totals
        z *= counts
        return z

    def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", a, b) + 1e-20

    y = centred(y.astype(np.float32))
    direction = residual = is_free * times(x.by_item, y)
    weights, size = np.zeros_like(residual), dots(residual, residual)
    for _ in range(steps):
        image = is_free * times(x.by_item, centred(times(x.by_user, direction)))
        image += penalty * direction
        length = size / dots(direction, image)
        weights, residual = weights + length * direction, residual - length * image
        before, size = size, dots(residual, residual)
        direction = residual + size / before * direction
    return weights / np.sqrt((y**2).sum(axis=0) / max(1, len(y)) + 1e-4)

"""Divides points into segments, in a way that another sample of users would repeat.

Where users form a continuum, k-means has many near-equal solutions, and a sample picks one by
chance. So its clusters are kept only if few users lie between any two. Further segments are tiers:
cuts at quantiles, along directions that start from a fixed plan.
"""

from itertools import combinations, product

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from habitus.prediction.fitted import Array, Fitted
from habitus.prediction.segmenting.space import ACTIVITY

MAX_CLUSTERS, USUAL_SEGMENTS, USERS_PER_SEGMENT = 12, 5, 5
CLUSTERED_USERS, RESTARTS = 10_000, 8
MIN_FRACTION, MAX_FRACTION = 0.02, 0.85  # of the users, in a cluster that stands as a segment
# Between two clusters, the density must fall to this fraction of the sparser one's, measurably.
MAX_VALLEY, MIN_DEVIATIONS, HALF_WIDTH = 0.75, 2, 0.15
# Over visits, recency, tenure, size and value: who does much, and who comes often and lately.
VOLUME, HABIT = np.array([1, -0.15, 0, 0.5, 0.5]), np.array([0.5, -1, 0, -0.5, -0.5])
LEAN = 0.5  # from the plan towards the data. More fits a sample better, and varies more with it
TIMING = slice(1, 3)  # recency and tenure
TASTE_IN_TIERS = 0.1  # the weight of the other columns, in a cut's direction


class Clusters(Fitted):
    weights: Array  # of the columns
    centres: Array

    def __len__(self) -> int:
        return len(self.centres)

    def assign(self, points: np.ndarray) -> np.ndarray:
        return pairwise_distances_argmin(points * self.weights, self.centres)


class Cut(Fitted):
    """Moves the users of a segment who are beyond a plane to a new segment."""

    segment: int
    direction: Array
    threshold: float

    def moves(self, points: np.ndarray, segments: np.ndarray) -> np.ndarray:
        return (segments == self.segment) & (points @ self.direction > self.threshold)


class Partition(Fitted):
    clusters: Clusters
    cuts: list[Cut]
    numbers: list[int]  # for each cluster and then each cut, its segment: 0 is the most active

    @classmethod
    def fit(cls, points: np.ndarray, count: int | None) -> "Partition":
        """It has fewer than `count` segments only if there are fewer different points."""
        clusters = find_clusters(points[:CLUSTERED_USERS], count or MAX_CLUSTERS)
        tiers = _Tiers(points, clusters.assign(points), len(clusters))
        if count is None:
            has_giant = np.bincount(tiers.segments).max() > MAX_FRACTION * len(points)
            usual = min(USUAL_SEGMENTS, len(points) // USERS_PER_SEGMENT)
            count = max(len(clusters), usual if has_giant else 1)
        tiers.divide(count)
        volume = points[:, :ACTIVITY] @ VOLUME
        means = np.bincount(tiers.segments, volume) / np.bincount(tiers.segments)
        numbers = np.argsort(np.argsort(-means, kind="stable"))
        return cls(clusters=clusters, cuts=tiers.cuts, numbers=numbers.tolist())

    def assign(self, points: np.ndarray) -> np.ndarray:
        segments = self.clusters.assign(points)
        for new, cut in enumerate(self.cuts, len(self.clusters)):
            segments[cut.moves(points, segments)] = new
        return np.array(self.numbers)[segments]


def find_clusters(points: np.ndarray, limit: int) -> Clusters:
    """As many as are all apart from each other; at worst, one."""
    views = np.ones((2, points.shape[1]))
    # When a light user last came, and first, is mostly chance, which can hide levels of activity.
    views[1, TIMING] = 0.5
    distinct = len(np.unique(points.round(6), axis=0))
    counts = range(min(limit, distinct, len(points) // USERS_PER_SEGMENT), 1, -1)
    for count, weights in product(counts, views):
        seen = points * weights
        found = KMeans(count, n_init=RESTARTS, random_state=0).fit(seen)
        centres, clusters = found.cluster_centers_, found.labels_
        if np.bincount(clusters, minlength=count).min() >= MIN_FRACTION * len(points) and all(
            _are_apart(seen[(clusters == a) | (clusters == b)], centres[a], centres[b])
            for a, b in combinations(range(count), 2)
        ):
            return Clusters(weights=weights, centres=centres)
    return Clusters(weights=np.sqrt(_tier_weights(points)), centres=np.zeros_like(views[:1]))


def _are_apart(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> bool:
    """Counts the points near each centre, and midway, along the line that joins the two."""
    along = (points - start) @ (end - start) / ((end - start) ** 2).sum()
    first, valley, last = ((np.abs(along - at) < HALF_WIDTH).sum() for at in (0, 0.5, 1))
    peak = min(first, last)
    return valley < MAX_VALLEY * peak and peak - valley > MIN_DEVIATIONS * np.sqrt(peak + valley)


def _tier_weights(points: np.ndarray) -> np.ndarray:
    return np.where(np.arange(points.shape[1]) < ACTIVITY, 1, TASTE_IN_TIERS)


class _Tiers:
    """Cuts clusters up, and keeps each point's segment as it goes."""

    def __init__(self, points: np.ndarray, clusters: np.ndarray, count: int) -> None:
        self.points, self.segments, self.count = points, clusters, count
        self.cuts: list[Cut] = []

    def divide(self, count: int) -> None:
        inertias, tiers = self._inertias(), np.ones(self.count, int)
        for _ in range(count - self.count):
            tiers[np.argmax(inertias / tiers)] += 1
        for cluster in np.flatnonzero(tiers > 1).tolist():
            self._into_tiers(cluster, tiers[cluster])
        # The plan falls short where many users are alike in all that it looks at.
        while self.count < count:
            widest = int(self._inertias().argmax())
            own = self.points[self.segments == widest]
            if not self._cut(widest, np.eye(own.shape[1])[own.var(axis=0).argmax()], 0.5):
                return

    def _into_tiers(self, cluster: int, count: int) -> None:
        """Bands by volume, from the top. With over three tiers, a band is halved by habit; and an
        odd one out is the top band, at half the size, since a few users do much of everything."""
        bands = [1.0] * count if count <= 3 else [0.5] * (count % 2) + [2.0] * (count // 2)
        for index, size in enumerate(bands):
            band = cluster
            if index < len(bands) - 1:
                fraction = size / sum(bands[index:])
                if not self._cut(cluster, VOLUME, fraction):
                    return
                band = self.count - 1
            if size == 2:
                self._cut(band, HABIT, 0.5)

    def _cut(self, segment: int, plan: np.ndarray, fraction: float) -> bool:
        """Takes off the fraction of a segment that is furthest along a plan, if users differ in
        that. The direction leans to the columns that go with the plan's score in this segment."""
        own = self.points[self.segments == segment]
        plan = np.pad(plan, (0, own.shape[1] - len(plan)))
        scores = (own - own.mean(axis=0)) @ plan
        slopes = scores @ own / (scores @ scores + 1e-6)
        direction = plan / (plan @ plan) + LEAN * slopes * _tier_weights(own)
        if (threshold := _threshold(own @ direction, fraction)) is None:
            return False
        self.cuts.append(Cut(segment=segment, direction=direction, threshold=threshold))
        self.segments[self.cuts[-1].moves(self.points, self.segments)] = self.count
        self.count += 1
        return True

    def _inertias(self) -> np.ndarray:
        members = (self.points[self.segments == segment] for segment in range(self.count))
        return np.array([len(own) * own.var(axis=0) @ _tier_weights(own) for own in members])


def _threshold(scores: np.ndarray, fraction: float) -> float | None:
    """Between two different scores, with about that fraction above it."""
    distinct, counts = np.unique(scores.round(6), return_counts=True)
    if len(distinct) < 2:
        return None
    below = np.abs(counts.cumsum()[:-1] / len(scores) - (1 - fraction)).argmin()
    return float(distinct[below : below + 2].mean())

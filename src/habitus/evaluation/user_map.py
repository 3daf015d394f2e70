"""What the vectors look like: a map of the users, and one user among their neighbours."""

from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.model.neighbours import directions, nearest
from habitus.prediction.features.builder import FeatureBuilder
from habitus.prediction.segmenting.typical_items import typical_items
from habitus.tasks.base import LabelTable
from habitus.tasks.context import TaskContext

SAMPLED_USERS, MAPPED_USERS, MIN_USERS, MIN_POINTS = 4000, 900, 30, 5
CLUSTERS, NEIGHBOURS, TIMELINE_EVENTS = 8, 3, 300


def map_users(features: FeatureBuilder, source: str) -> dict[str, Any] | None:
    """None if the vectors are too few, or too alike, to draw."""
    context = features.context
    users = np.flatnonzero(HistoryWindow.before(context.store, context.cutoff).lengths)
    users = np.random.default_rng(0).permutation(users)[:SAMPLED_USERS]
    units = directions(
        features.vectors(source, LabelTable.of(users, context.cutoff, np.zeros(len(users)))).matrix
    )
    if len(np.unique(units[:MAPPED_USERS], axis=0)) < MIN_USERS or units.shape[1] < 2:
        return None
    history = context.users.history(users, context.cutoff)
    reduced = PCA(min(24, *units.shape), random_state=0).fit_transform(units)
    cluster = KMeans(CLUSTERS, n_init=2, random_state=0).fit_predict(reduced)
    # A user with enough history to look at, but no outlier.
    subject = np.argsort(history.lengths, kind="stable")[[len(users) * 4 // 5]]
    others, scores = nearest(units, subject, NEIGHBOURS)
    return {
        "source": source,
        "sampled": len(users),
        "points": lay_out(reduced[:MAPPED_USERS], cluster[:MAPPED_USERS]),
        "clusters": _clusters(context, history, cluster),
        "timelines": [
            _timeline(context, int(users[index]), score)
            for index, score in zip([*subject, *others], [None, *scores.tolist()], strict=True)
        ],
    }


def lay_out(points: np.ndarray, groups: np.ndarray) -> list[list[float]]:
    """Each point's x, y and group, on a plane; or nothing, if they are too few to draw."""
    if len(np.unique(points, axis=0)) < MIN_POINTS:
        return []
    layout = TSNE(perplexity=min(30, len(points) / 4), max_iter=400, angle=0.8, random_state=0)
    return np.column_stack([layout.fit_transform(points).round(1), groups]).tolist()


def _clusters(
    context: TaskContext, history: HistoryWindow, cluster: np.ndarray
) -> list[dict[str, Any]]:
    typical = typical_items(history, context.activity, cluster, cluster.max() + 1)
    return [
        {
            "fraction": (cluster == index).mean(),
            "median_events": int(np.median(history.lengths[cluster == index])),
            "marks": [item for item in items if item["stands_out"]],
        }
        for index, items in enumerate(typical)
    ]


def _timeline(context: TaskContext, user: int, similarity: float | None) -> dict[str, Any]:
    store, history = context.store, context.users.history(np.array([user]), context.cutoff)
    rows = np.arange(history.starts[0], history.stops[0])
    sources, items = (["", *store.names(field).to_pylist()] for field in ("source", "item"))
    uses = np.bincount(store.column("item")[rows], minlength=2)[1:]
    days = ((store.time[rows] - context.cutoff) / DAY).round(3)
    by_source = {}
    for code in np.unique(store.column("source")[rows]):
        times = np.unique(days[store.column("source")[rows] == code])
        by_source[sources[code] or "events"] = times[:: 1 + len(times) // TIMELINE_EVENTS].tolist()
    return {
        "user": context.users.keys[user].as_py(),
        "similarity": similarity,
        "events": len(rows),
        "days": by_source,
        "items": [
            [items[1 + i], int(uses[i])] for i in np.argsort(-uses, kind="stable")[:4] if uses[i]
        ],
    }

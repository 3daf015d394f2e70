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
from habitus.ranges import expand_ranges
from habitus.tasks.base import LabelTable
from habitus.tasks.context import TaskContext

SAMPLED_USERS, MAPPED_USERS, MIN_USERS = 4000, 900, 30
CLUSTERS, MARKS, NEIGHBOURS, TIMELINE_EVENTS = 8, 3, 3, 300


def find_segments(features: FeatureBuilder, source: str) -> dict[str, Any] | None:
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
    layout = TSNE(perplexity=min(30, len(users) / 4), max_iter=400, random_state=0)
    points = layout.fit_transform(reduced[:MAPPED_USERS])
    # A user with enough history to look at, but no outlier.
    subject = np.argsort(history.lengths, kind="stable")[[len(users) * 4 // 5]]
    others, scores = nearest(units, subject, NEIGHBOURS)
    return {
        "source": source,
        "sampled": len(users),
        "points": [
            [*xy, c] for xy, c in zip(points.round(1).tolist(), cluster.tolist(), strict=False)
        ],
        "clusters": _clusters(history, cluster),
        "timelines": [
            _timeline(context, int(users[index]), score)
            for index, score in zip([*subject, *others], [None, *scores.tolist()], strict=True)
        ],
    }


def _clusters(history: HistoryWindow, cluster: np.ndarray) -> list[dict[str, Any]]:
    """An item marks a cluster by how many more of its users have it than of everyone."""
    names, lengths = history.store.names("item"), np.minimum(history.lengths, 1000)
    items = history.store.column("item")[expand_ranges(history.stops - lengths, lengths)]
    pairs = np.unique((np.repeat(np.arange(len(history)), lengths) << 32 | items)[items > 0])
    segment_ids, items = pairs >> 32, pairs & 0xFFFF_FFFF
    overall = np.bincount(items, minlength=len(names) + 1) / len(history)
    described = []
    for members in (cluster == c for c in range(cluster.max() + 1)):
        inside = np.bincount(items[members[segment_ids]], minlength=len(overall)) / members.sum()
        marking = inside * np.log((inside + 0.01) / (overall + 0.01))
        marks = [
            {"item": names[item - 1].as_py(), "fraction": inside[item], "overall": overall[item]}
            for item in np.argsort(-marking, kind="stable")[:MARKS]
            if inside[item] > 1.2 * overall[item]
        ]
        events = int(np.median(history.lengths[members]))
        described.append({"fraction": members.mean(), "median_events": events, "marks": marks})
    return described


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

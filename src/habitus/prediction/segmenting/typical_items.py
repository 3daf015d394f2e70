"""The items that mark each group of users."""

from typing import TypedDict

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.ranges import expand_ranges
from habitus.tasks.activity import Activity

ITEMS, LATEST_EVENTS, MIN_LIFT = 3, 1000, 1.2


class TypicalItem(TypedDict):
    """An item, and the fractions of a group's users, and of all, who have used it."""

    item: str
    fraction: float
    overall: float
    stands_out: bool


def typical_items(
    history: HistoryWindow, activity: Activity, groups: np.ndarray, count: int
) -> list[list[TypicalItem]]:
    """For each group, those that more of its users have than of everyone; then its commonest."""
    names, lengths = history.store.names("item"), np.minimum(history.lengths, LATEST_EVENTS)
    rows = expand_ranges(history.stops - lengths, lengths)
    items = history.store.column("item")[rows] * activity.is_active(rows)
    pairs = np.unique((np.repeat(np.arange(len(history)), lengths) << 32 | items)[items > 0])
    users, items = pairs >> 32, pairs & 0xFFFF_FFFF
    overall = np.bincount(items, minlength=len(names) + 1) / len(history)
    found = []
    for members in (groups == group for group in range(count)):
        inside = np.bincount(items[members[users]], minlength=len(overall)) / max(1, members.sum())
        stands_out = inside > MIN_LIFT * overall + 0.01
        marking = inside * np.log((inside + 0.01) / (overall + 0.01))
        best = np.lexsort((-inside, -marking * stands_out))[:ITEMS]
        found.append([
            TypicalItem(
                item=names[item - 1].as_py(), fraction=float(inside[item]),
                overall=float(overall[item]), stands_out=bool(stands_out[item]),
            )
            for item in best[inside[best] > 0]
        ])  # fmt: skip
    return found

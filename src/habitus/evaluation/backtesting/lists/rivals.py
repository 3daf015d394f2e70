"""The lists that a shop could make with no model. They share nothing with the recommender's fit."""

import numpy as np

from habitus.evaluation.backtesting.lists.usage import Uses, in_parts
from habitus.prediction.recommending.usage import find_sorted, split
from habitus.ranges import expand_ranges, places_in_runs
from habitus.tasks.context import TaskContext

POPULAR_HALF_LIFE, FAVOURITE_HALF_LIFE = 0.25, 2  # in horizons


def popular_items(context: TaskContext) -> np.ndarray:
    """The codes of all that were used before the cutoff, by how many users had each lately."""
    size = len(context.store.names("item")) + 1
    weights, is_used = np.zeros(size), np.zeros(size, bool)
    for users in in_parts(context, np.arange(context.users.in_store)):
        uses = Uses.of(context, context.users.history(users, context.cutoff))
        keys, latest = np.unique(uses.keys[::-1], return_index=True)
        items, ages = split(keys)[1], uses.ages[::-1][latest]
        weights += np.bincount(items, 0.5 ** (ages / POPULAR_HALF_LIFE), size)
        is_used[items] = True
    return np.flatnonzero(is_used)[np.argsort(-weights[is_used], kind="stable")]


def popular_lists(chart: np.ndarray, size: int, top: int, left_out: np.ndarray) -> np.ndarray:
    """The keys of `size` users' lists, in order: the chart's first, but for some sorted keys."""
    lengths = np.minimum(top + np.bincount(split(left_out)[0], minlength=size), len(chart))
    places = expand_ranges(np.zeros(size, int), lengths)
    keys = np.arange(size).repeat(lengths) << 32 | chart[places]
    return _first(keys[find_sorted(left_out, keys) < 0], top)


def favourite_lists(chart: np.ndarray, size: int, top: int, past: Uses) -> np.ndarray:
    """What each user has had most of late, and then what is popular."""
    own, index = np.unique(past.keys, return_inverse=True)
    weights = np.bincount(index, 0.5 ** (past.ages / FAVOURITE_HALF_LIFE), len(own))
    favourites = _first(own[np.argsort(-weights, kind="stable")], top)
    return _first(np.append(favourites, popular_lists(chart, size, top, np.sort(favourites))), top)


def _first(keys: np.ndarray, top: int) -> np.ndarray:
    """Each user's first few, a user after another."""
    keys = keys[np.argsort(split(keys)[0], kind="stable")]
    return keys[places_in_lists(keys) < top]


def places_in_lists(keys: np.ndarray) -> np.ndarray:
    """From 0, for keys that are in order of their users."""
    return places_in_runs(split(keys)[0])

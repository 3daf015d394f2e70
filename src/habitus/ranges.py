"""Array operations on many ranges of rows at once."""

from itertools import pairwise

import numpy as np


def first_row_from(
    time: np.ndarray, starts: np.ndarray, stops: np.ndarray, times: np.ndarray | int
) -> np.ndarray:
    """In each range of one user's rows, the first whose time is not before `times`."""
    if len(starts) == 1:  # as for a request to the server
        return starts + np.searchsorted(time[starts[0] : stops[0]], times)
    low, high = starts, stops
    while (searching := low < high).any():
        middle = np.where(searching, (low + high) // 2, 0)
        before = searching & (time[middle] < times)
        low, high = np.where(before, middle + 1, low), np.where(searching & ~before, middle, high)
    return low


def latest_as_of(
    users: np.ndarray, times: np.ndarray, wanted: np.ndarray, moments: np.ndarray
) -> np.ndarray:
    """For each wanted user, their latest row whose time is not after the moment; or -1."""
    distinct, rank = np.unique(np.append(times, moments), return_inverse=True)
    keys, sought = np.split(np.append(users, wanted) * len(distinct) + rank, [len(users)])
    order = np.argsort(keys, kind="stable")
    index = np.searchsorted(keys[order], sought, "right") - 1
    return np.where((index >= 0) & (users[order[index]] == wanted), order[index], -1)


def expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Joins `arange(start, start + length)` for every range."""
    return np.arange(lengths.sum()) + (starts - (lengths.cumsum() - lengths)).repeat(lengths)


def starts_run(*columns: np.ndarray) -> np.ndarray:
    """Marks the first element, and each that differs in some column from the one before."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def places_in_runs(column: np.ndarray) -> np.ndarray:
    """From 0, each element's place in its run of equal ones."""
    places = np.arange(len(column))
    return places - np.maximum.accumulate(places * starts_run(column))


def first_ranges(lengths: np.ndarray, count: int, rows: int) -> slice:
    """Up to `count` of them, and none that starts after so many rows."""
    lengths = lengths[:count]
    return slice(int(np.searchsorted(lengths.cumsum() - lengths, rows)))


def in_chunks(lengths: np.ndarray, size: int) -> list[slice]:
    """Runs of whole ranges, each of about `size` rows."""
    if lengths.sum() < size:
        return [slice(0, len(lengths))]
    bounds = [0, *(np.flatnonzero(np.diff(np.cumsum(lengths) // size)) + 1), len(lengths)]
    return [slice(*pair) for pair in pairwise(bounds)]

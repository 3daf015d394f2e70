"""Array operations on many ranges of rows at once."""

from itertools import pairwise

import numpy as np


def first_row_from(
    time: np.ndarray, starts: np.ndarray, stops: np.ndarray, times: np.ndarray | int
) -> np.ndarray:
    """In each range of one user's rows, the first whose time is not before `times`."""
    if len(starts) == 1:  # as for a request to the server
        return starts + np.searchsorted(time[starts[0] : stops[0]], times)
    found, times = starts.copy(), np.broadcast_to(times, len(starts))
    # Most users are wholly on one side, and need no search.
    some = np.flatnonzero(starts < stops)
    some = some[time[starts[some]] < times[some]]
    found[some] = stops[some]
    some = some[time[stops[some] - 1] >= times[some]]
    before, last, times = starts[some], stops[some] - 1, times[some]
    for power in reversed(range(int((last - before).max(initial=0)).bit_length())):
        before += (time[np.minimum(before + (1 << power), last)] < times).astype(int) << power
    found[some] = before + 1
    return found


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


def ends_run(*columns: np.ndarray) -> np.ndarray:
    """Marks the last element, and each that differs in some column from the one after."""
    starts = starts_run(*columns)
    return np.concatenate([starts[1:], starts[:1]])


def sort_pairs(groups: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stable order of some pairs of whole numbers from 0, and marks on the last of each run of
    equal pairs in that order."""
    keys, bits = groups * (int(codes.max(initial=0)) + 1) + codes, len(codes).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return (order := np.argsort(keys, kind="stable")), ends_run(keys[order])
    # NumPy sorts numbers several times as fast as it finds their order.
    packed = np.sort(keys << bits | np.arange(len(keys)))
    return packed & (1 << bits) - 1, ends_run(packed >> bits)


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

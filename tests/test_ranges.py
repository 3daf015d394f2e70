"""Operations on many ranges at once agree with a loop over them."""

import numpy as np
import pytest

from habitus.ranges import expand_ranges, first_row_from, in_chunks, latest_as_of, sort_pairs


@pytest.mark.parametrize("ranges", [1, 30])
def test_a_row_at_the_very_time_is_the_first_from_it(ranges):
    rng = np.random.default_rng(0)
    groups = [
        np.sort(rng.integers(6, size=size)) for size in [9, *rng.integers(5, size=ranges - 1)]
    ]
    offsets = np.cumsum([0, *map(len, groups)])
    for time in range(7):
        found = first_row_from(np.concatenate(groups), offsets[:-1], offsets[1:], time)
        assert (found - offsets[:-1]).tolist() == [(group < time).sum() for group in groups]


def test_the_latest_row_may_be_at_the_moment_but_not_after_it_or_another_users():
    users, times = np.array([1, 0, 1, 3]), np.array([20, 10, 10, 5])
    wanted, moments = np.array([(1, 20), (1, 19), (1, 9), (0, 99), (2, 99), (0, 0)]).T
    assert latest_as_of(users, times, wanted, moments).tolist() == [0, 2, -1, 1, -1, -1]


def test_ranges_are_expanded_in_order_and_never_split_between_chunks():
    starts, lengths = np.array([7, 3, 0, 20]), np.array([2, 0, 1, 3])
    assert expand_ranges(starts, lengths).tolist() == [7, 8, 0, 20, 21, 22]
    assert [lengths[some].tolist() for some in in_chunks(lengths, 4)] == [[2, 0, 1], [3]]


@pytest.mark.parametrize("largest", [4, 1 << 55])  # the second leaves no bits for the positions
def test_pairs_are_sorted_stably_and_the_last_of_each_is_marked(largest):
    rng = np.random.default_rng(0)
    groups, codes = rng.integers(5, size=200), rng.choice([0, 1, largest], 200)
    pairs = list(zip(groups.tolist(), codes.tolist(), strict=True))
    order, is_last = sort_pairs(groups, codes)
    assert order.tolist() == sorted(range(200), key=pairs.__getitem__)
    assert set(order[is_last]) == set({pair: row for row, pair in enumerate(pairs)}.values())

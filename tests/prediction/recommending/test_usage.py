import numpy as np
import pytest

from habitus.prediction.recommending.usage import find_sorted, ranks_within


@pytest.mark.parametrize("seed", range(5))
def test_ranks_agree_with_counting(seed):
    rng = np.random.default_rng(seed)
    groups = rng.choice([0, 1, 7, 2**30], 200)
    scores = rng.choice([-np.inf, -1e9, -2, -1e-9, -0.0, 0.0, 1e-9, 0.5, 3, np.inf], 200)
    naive = [
        ((groups == g) & ((scores > s) | ((scores == s) & (np.arange(200) < n)))).sum()
        for n, (g, s) in enumerate(zip(groups, scores, strict=True))
    ]
    assert ranks_within(groups, scores).tolist() == naive


def test_keys_are_found_or_not():
    assert find_sorted(np.array([2, 5]), np.array([5, 9, 2, 3, 0])).tolist() == [1, -1, 0, -1, -1]
    assert find_sorted(np.zeros(0, int), np.array([4])).tolist() == [-1]

"""Clusters are kept where they are real, and tiers are the same for any sample."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from habitus.prediction.segmenting.partition import Partition


def cloud(count, seed, width=8):
    """Round, so that k-means would turn with each sample."""
    return np.random.default_rng(seed).normal(size=(count, width))


def blobs(sizes):
    truth = np.arange(len(sizes)).repeat(sizes)
    return 0.3 * cloud(len(truth), 0, 12) + 3 * np.eye(12)[5 + truth], truth


def test_samples_of_a_continuum_give_the_same_tiers():
    partitions = [Partition.fit(cloud(1500, seed), 5) for seed in range(1, 6)]
    found = [partition.assign(cloud(5000, 0)) for partition in partitions]
    assert {len(partition.clusters) for partition in partitions} == {1}
    assert np.mean([adjusted_rand_score(*pair) for pair in combinations(found, 2)]) > 0.8
    sizes = np.bincount(partitions[0].assign(cloud(1500, 1)))
    assert np.allclose(sizes, 1500 * np.array([1, 2, 2, 2, 2]) / 9, atol=1)


def test_further_segments_are_cut_from_the_widest_cluster():
    points, truth = blobs([600, 100, 100])
    segments = Partition.fit(points, 5).assign(points)
    assert [len(set(segments[truth == group])) for group in range(3)] == [3, 1, 1]
    assert len(set(segments)) == 5


def test_fewer_segments_keep_clusters_whole():
    points, truth = blobs([200, 150, 100, 50])
    segments = Partition.fit(points, 2).assign(points)
    assert len(set(segments)) == 2 and len(set(zip(truth, segments, strict=True))) == 4


@pytest.mark.parametrize(("sizes", "count"), [([300, 100], 2), ([380, 20], 5), ([400], 5)])
def test_a_chosen_number_leaves_no_giant(sizes, count):
    points, _ = blobs(sizes)
    assert len(set(Partition.fit(points, None).assign(points))) == count


@pytest.mark.parametrize("count", [2, 3, 4, 7, 30])
def test_it_makes_as_many_as_are_asked_for_and_puts_the_most_active_first(count):
    points = cloud(200, 0)
    segments = Partition.fit(points, count).assign(points)
    assert set(segments) == set(range(count))
    assert points[segments == 0, 0].mean() > points[segments == count - 1, 0].mean()


def test_users_who_differ_only_in_what_the_plan_ignores_are_still_divided():
    points = np.zeros((40, 6))
    points[:, 5] = np.linspace(0, 1, 40)
    assert np.bincount(Partition.fit(points, 4).assign(points)).tolist() == [10] * 4

"""Nearness between users' vectors."""

import numpy as np

from habitus.model.neighbours import directions, nearest


def test_directions_are_centred_and_scaled_unit_vectors():
    vectors = np.random.default_rng(0).normal([5, -20, 0], [1, 10, 0.01], (50, 3))
    scaled = (vectors - vectors.mean(0)) / (vectors.std(0) + vectors.std(0).mean() / 4)
    expected = scaled / np.linalg.norm(scaled, axis=1, keepdims=True)
    np.testing.assert_allclose(directions(vectors), expected)


def test_the_nearest_are_ranked_by_mean_cosine_and_exclude_the_seeds():
    angles = np.radians([0, 40, 100, 25, 180, -10])
    units = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    best, scores = nearest(units, np.array([0, 1]), top=10)
    assert best.tolist() == [3, 5, 2, 4]
    np.testing.assert_allclose(scores[1], np.cos(np.radians([10, 50])).mean())

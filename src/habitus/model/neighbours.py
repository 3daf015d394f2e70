"""Nearness between users' vectors."""

import numpy as np


def directions(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors, once each dimension is centred and scaled: their units differ."""
    vectors = np.nan_to_num(vectors)
    spread = vectors.std(axis=0)
    # A dimension that hardly varies is not blown up to the size of the others.
    scaled = (vectors - vectors.mean(axis=0)) / (spread + 0.25 * spread.mean() + 1e-12)
    return scaled / (np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-12)


def nearest(units: np.ndarray, seeds: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """The best other rows, and their mean cosine with the seeds."""
    scores = units @ units[seeds].mean(axis=0)
    scores[seeds] = -np.inf
    top = min(top, len(units) - len(np.unique(seeds)))
    best = np.sort(np.argpartition(-scores, top)[:top])
    best = best[np.argsort(-scores[best], kind="stable")]
    return best, scores[best]

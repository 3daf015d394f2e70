"""Nearness between users' vectors."""

import numpy as np


def directions(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors, once each dimension is centred and scaled: their units differ."""
    units = np.where(np.isnan(vectors), 0, vectors)  # the one copy: the rest is done in place
    units -= units.mean(axis=0, dtype=float)
    std = np.sqrt(np.einsum("ij,ij->j", units, units, dtype=float) / len(units))
    units /= damped(std)
    units /= np.sqrt(np.einsum("ij,ij->i", units, units))[:, None] + 1e-12
    return units


def damped(std: np.ndarray) -> np.ndarray:
    """Scales by which a dimension that hardly varies is not blown up to the size of the others."""
    return std + 0.25 * std.mean() + 1e-12


def nearest(units: np.ndarray, seeds: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """The best other rows, and their mean cosine with the seeds."""
    scores = units @ units[seeds].mean(axis=0)
    scores[seeds] = -np.inf
    top = min(top, len(units) - len(np.unique(seeds)))
    best = np.sort(np.argpartition(-scores, top)[:top])
    best = best[np.argsort(-scores[best], kind="stable")]
    return best, scores[best]

"""Random draws for many rows at once."""

import numpy as np


def draw_columns(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A column of each row, in proportion to its weight."""
    totals = np.cumsum(weights, axis=1)
    return (totals <= rng.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1)

"""An interval for each user's number, from the errors made for users with a like prediction."""

from typing import Self

import numpy as np

from habitus.prediction.ensemble.links import Link
from habitus.prediction.fitted import Array, Fitted

QUANTILES = (0.1, 0.9)
MAX_BINS, MIN_IN_BIN = 12, 60


class Intervals(Fitted):
    is_relative: bool  # whether an error is a ratio, and not a difference
    centres: Array  # [bins] of the predictions
    errors: Array  # [2, bins]: their quantiles

    @classmethod
    def fit(cls, expected: np.ndarray, y: np.ndarray, weights: np.ndarray, link: Link) -> Self:
        errors = y / expected if link is Link.LOG else y - expected
        bins = np.array_split(np.argsort(expected), np.clip(len(y) // MIN_IN_BIN, 1, MAX_BINS))
        quantiles = [
            np.quantile(errors[at], QUANTILES, weights=weights[at], method="inverted_cdf")
            for at in bins
        ]
        centres = np.array([np.median(expected[at]) for at in bins])
        return cls(is_relative=link is Link.LOG, centres=centres, errors=np.transpose(quantiles))

    def around(self, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Widened to hold the mean, which for a rare amount lies above nearly every outcome."""
        errors = np.array([np.interp(expected, self.centres, side) for side in self.errors])
        low, high = expected * errors if self.is_relative else expected + errors
        return np.minimum(low, expected), np.maximum(high, expected)

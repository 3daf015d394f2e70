"""How a model's output z gives an expected label, and what an error in it costs."""

from enum import StrEnum, auto
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

POWER = 1.2  # of the Tweedie loss: an amount's variance grows as its mean to this power
MAX_Z = 40


class Link(StrEnum):
    LOGIT = auto()  # yes or no
    LOG = auto()  # amounts, such as counts and spend
    IDENTITY = auto()  # other numbers

    @classmethod
    def for_numbers(cls, y: np.ndarray, weights: np.ndarray) -> "Link":
        """Amounts are skewed, and but for a few refunds are never below zero."""
        mean = np.average(y, weights=weights)
        is_positive = weights @ y.clip(max=0) > -0.2 * weights @ y.clip(0)
        is_skewed = np.average((y - mean) ** 2, weights=weights) ** 0.5 > 0.7 * mean
        return cls.LOG if is_positive and is_skewed else cls.IDENTITY

    @property
    def objective(self) -> dict[str, Any]:
        """LightGBM's."""
        names = {Link.LOGIT: "binary", Link.LOG: "tweedie", Link.IDENTITY: "regression"}
        return {"objective": names[self], "tweedie_variance_power": POWER}

    def mean(self, z: np.ndarray) -> np.ndarray:
        if self is Link.IDENTITY:
            return z
        return expit(z) if self is Link.LOGIT else np.exp(z.clip(-MAX_Z, MAX_Z))

    def loss(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self is Link.LOG:
            return self._damping(z) * (self.mean(z) / (2 - POWER) - y / (1 - POWER))
        return np.logaddexp(0, z) - y * z if self is Link.LOGIT else (z - y) ** 2 / 2

    def slopes(self, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss's gradient in z, and its expected curvature."""
        mean = self.mean(z)
        if self is Link.LOG:
            return (mean - y) * (damping := self._damping(z)), mean * damping
        return mean - y, mean * (1 - mean) if self is Link.LOGIT else np.ones_like(z)

    def _damping(self, z: np.ndarray) -> np.ndarray:
        """An amount's mean, to the power of 1 - POWER."""
        return np.exp((1 - POWER) * z.clip(-MAX_Z, MAX_Z))

    def level(self, z: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        """What to add to z for the expected labels to sum to the real ones; or to a third of a
        label, if those are all zero."""
        if self is Link.IDENTITY:
            return float(np.average(y - z, weights=weights))
        least = weights.mean() / 3
        total = max(weights @ y, least)
        if self is Link.LOG:
            return float(np.log(total / (weights @ self.mean(z))))
        total, bound = min(total, weights.sum() - least), np.abs(z).max() + MAX_Z
        return brentq(lambda added: weights @ expit(z + added) - total, -bound, bound, xtol=1e-7)

"""Buy till you die: the MBG/NBD model (Batislam, Denizel and Filiztekin, 2007).

A user visits at a rate λ ~ Gamma(r, alpha), and after each visit leaves for good with a probability
p ~ Beta(a, b). With x visits after the first, the last of them at t, and a tenure of T:

    odds of having left = a / (b + x) · ((alpha + T) / (alpha + t))^(r + x)
    λ ~ Gamma(r + x, alpha + T) and p ~ Beta(a, b + x + 1), for a user who has not
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaincinv, betaln, expit, gammaln, softplus

QUANTILES = (np.arange(16) + 0.5) / 16  # over which p is integrated


class BuyTillYouDie(NamedTuple):
    r: float
    alpha: float
    a: float
    b: float

    @classmethod
    def fit(cls, x: np.ndarray, t: np.ndarray, tenure: np.ndarray) -> Self:
        """By maximum likelihood, with a weak prior for a log that says little."""
        distinct, users = np.unique(x, return_counts=True)

        def loss(logs: np.ndarray) -> float:
            r, alpha, a, b = model = cls(*np.exp(logs))
            by_visits = gammaln(r + distinct) - gammaln(r) + r * logs[1]
            by_visits += betaln(a, b + distinct + 1) - betaln(a, b)
            alive = users @ by_visits - (r + x) @ np.log(alpha + tenure)
            likelihood = alive + softplus(model._log_odds_left(x, t, tenure)).sum()
            return float((logs @ logs / 18 - likelihood) / max(1, len(x)))

        return cls(*np.exp(minimize(loss, np.zeros(4), bounds=[(-9, 9)] * 4).x).tolist())

    def forecast(
        self, x: np.ndarray, t: np.ndarray, tenure: np.ndarray, horizon: float = 1
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The probabilities of not having left and of a visit in the horizon; and its visits."""
        alive, shape = expit(-self._log_odds_left(x, t, tenure)), self.r + x
        exposure = horizon / (self.alpha + tenure)
        distinct, index = np.unique(x, return_inverse=True)
        p = betaincinv(self.a, self.b + distinct[:, None] + 1, QUANTILES).clip(1e-12)[index]
        visits = -np.expm1(-shape[:, None] * np.log1p(p * exposure[:, None])) / p
        return alive, alive * -np.expm1(-shape * np.log1p(exposure)), alive * visits.mean(axis=1)

    def _log_odds_left(self, x: np.ndarray, t: np.ndarray, tenure: np.ndarray) -> np.ndarray:
        silence = np.log((self.alpha + tenure) / (self.alpha + t))
        return np.log(self.a / (self.b + x)) + (self.r + x) * silence

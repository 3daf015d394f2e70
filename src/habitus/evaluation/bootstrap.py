"""Metrics under many weightings of the users at once: for intervals, tests and subgroups."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from habitus.evaluation.metrics import one_against_rest
from habitus.evaluation.results import Estimate

RESAMPLES, AT_ONCE = 500, 50
LEAST_AMOUNT = 1e-3  # of the mean label: a prediction of nothing would cost infinitely much
# From weights [users, K] to the metric under each [K]: NaN where it has no value.
Statistic = Callable[[np.ndarray], np.ndarray]


def weighted(
    users: np.ndarray, count: int, labels: np.ndarray, scores: np.ndarray, is_regression: bool
) -> Statistic:
    """The headline metric of some rows, each of which has the weight of one of `count` users."""
    if is_regression:
        return _r2(users, count, labels, scores[:, 0])
    return mean_of([_auc(users, count, *pair) for pair in one_against_rest(labels, scores)])


def mean_over_rows(users: np.ndarray, count: int, values: np.ndarray) -> Statistic:
    by_user = np.array([np.bincount(users, term, count) for term in (values, None)])

    def mean(weights: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.divide(*by_user @ weights)

    return mean


def d2(users: np.ndarray, count: int, labels: np.ndarray, scores: np.ndarray) -> Statistic:
    """The fraction of the Poisson deviance that is explained. A negative amount counts as none."""
    labels = labels.clip(0)
    scores = scores.clip(LEAST_AMOUNT * labels.mean())
    own = xlogy(labels, labels)
    terms = (None, labels, own, own - xlogy(labels, scores) - labels + scores)
    by_user = np.array([np.bincount(users, term, count) for term in terms])

    def explained(weights: np.ndarray) -> np.ndarray:
        rows, total, saturated, deviance = by_user @ weights
        with np.errstate(invalid="ignore", divide="ignore"):
            return 1 - deviance / (saturated - xlogy(total, total / rows))

    return explained


def top_share(
    users: np.ndarray, count: int, labels: np.ndarray, scores: np.ndarray, fraction: float
) -> Statistic:
    """How much of the labels' sum that fraction of the rows holds, from the highest score down."""
    levels, rank = np.unique(-scores, return_inverse=True)
    sizes, sums = (
        sparse.csr_array((values, (rank, users)), (len(levels), count))
        for values in (np.ones(len(labels)), labels)
    )

    def share(weights: np.ndarray) -> np.ndarray:
        rows, hits = sizes @ weights, sums @ weights
        reached = rows.cumsum(axis=0)
        taken = (fraction * reached[-1] - reached + rows).clip(0, rows)  # a tie is taken in part
        with np.errstate(invalid="ignore"):
            return (hits * taken / rows.clip(1)).sum(axis=0) / hits.sum(axis=0)

    return share


def mean_of(statistics: list[Statistic]) -> Statistic:
    def mean(weights: np.ndarray) -> np.ndarray:
        values = np.ma.masked_invalid([statistic(weights) for statistic in statistics])
        return values.mean(axis=0).filled(np.nan)

    return mean


def resamples(users: int) -> Iterator[np.ndarray]:
    """How often each user is drawn, with replacement, in each of some resamples."""
    rng = np.random.default_rng(0)
    for _ in range(RESAMPLES // AT_ONCE):
        draws = rng.integers(users, size=(users, AT_ONCE)) * AT_ONCE + np.arange(AT_ONCE)
        counts = np.bincount(draws.ravel(), minlength=draws.size)
        yield counts.reshape(users, AT_ONCE).astype(np.float32)


def estimate(value: float, draws: np.ndarray) -> Estimate:
    draws = draws[np.isfinite(draws)]
    if not np.isfinite(value) or not len(draws):
        return Estimate(value=None, low=None, high=None, p=None)
    low, high = np.quantile(draws, [0.025, 0.975])
    p = 2 * (1 + min((draws <= 0).sum(), (draws >= 0).sum())) / (1 + len(draws))
    return {"value": float(value), "low": float(low), "high": float(high), "p": min(1.0, float(p))}


def estimate_first(values: np.ndarray) -> Estimate:
    """From a value, followed by its resamples."""
    return estimate(values[0], values[1:])


def _auc(users: np.ndarray, count: int, labels: np.ndarray, scores: np.ndarray) -> Statistic:
    # All that matters is how many of the positives' distinct scores are below a row's, or equal.
    levels, is_positive = np.unique(scores[labels == 1]), labels == 1
    below, not_above = (np.searchsorted(levels, scores, side) for side in ("left", "right"))

    def by_level(level: np.ndarray, at: np.ndarray) -> sparse.csr_array:
        cells = level[at], users[at]
        return sparse.csr_array((np.ones(at.sum(), np.float32), cells), (len(levels) + 1, count))

    positives = by_level(below, is_positive)
    # A negative counts half from the level that it ties with, and half from the next.
    negatives = (by_level(below, ~is_positive) + by_level(not_above, ~is_positive)) / 2

    def auc(weights: np.ndarray) -> np.ndarray:
        hits, beaten = positives @ weights, (negatives @ weights).cumsum(axis=0)
        pairs = np.einsum("ij,ij->j", hits, beaten, dtype=float)
        with np.errstate(invalid="ignore"):
            return pairs / (hits.sum(axis=0, dtype=float) * beaten[-1])

    return auc


def _r2(users: np.ndarray, count: int, labels: np.ndarray, scores: np.ndarray) -> Statistic:
    centred = labels - labels.mean()
    terms = (None, centred, centred**2, (scores - labels) ** 2)
    by_user = np.array([np.bincount(users, term, count) for term in terms])

    def r2(weights: np.ndarray) -> np.ndarray:
        rows, total, squares, errors = by_user @ weights
        with np.errstate(invalid="ignore", divide="ignore"):
            return 1 - errors / (squares - total**2 / rows)

    return r2

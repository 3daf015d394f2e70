"""Metrics. Rows with equal scores count as if in random order."""

import numpy as np
from scipy.stats import spearmanr

CALIBRATION_BINS = 10


class Ranking:
    """Rows from the highest score down, with the counts reached at each distinct score."""

    def __init__(self, labels: np.ndarray, scores: np.ndarray) -> None:
        self.thresholds, group = np.unique(-scores, return_inverse=True)
        self.rows, self.hits = (
            np.append(0, np.bincount(group, w).cumsum()) for w in (None, labels)
        )
        self.positives = self.hits[-1]

    def hits_in(self, rows: np.ndarray | float) -> np.ndarray:
        return np.interp(rows, self.rows, self.hits)

    def recall_in(self, fraction: np.ndarray | float) -> np.ndarray:
        return self.hits_in(fraction * self.rows[-1]) / self.positives


def binary_metrics(labels: np.ndarray, scores: np.ndarray, top: int) -> dict[str, float]:
    ranking = Ranking(labels, scores)
    rows, hits, positives = ranking.rows, ranking.hits, ranking.positives
    precision, misses = hits[1:] / rows[1:], rows - hits
    # F1's threshold is the best for true probabilities, so it owes nothing to the labels.
    expected = np.cumsum(-ranking.thresholds * np.diff(rows))
    cut = int(np.argmax(expected / (rows[1:] + expected[-1])))
    bins = calibration_bins(labels, scores)
    metrics = {
        "auc": np.trapezoid(hits, misses) / (positives * misses[-1]),
        "average_precision": np.diff(hits) @ precision / positives,
        "f1": 2 * hits[cut + 1] / (rows[cut + 1] + positives),
        "f1_threshold": -ranking.thresholds[cut],
        "recall_at_precision_95": hits[1:][precision >= 0.95].max(initial=0) / positives,
        "recall_top_5": ranking.recall_in(0.05),
        "recall_top_20": ranking.recall_in(0.2),
        "hits_top_n": ranking.hits_in(top),
        "brier": np.mean((scores - labels) ** 2),
        "calibration_error": calibration_error(bins),
        "mean_score": scores.mean(),
        "prevalence": labels.mean(),
    }
    return {name: float(value) for name, value in metrics.items()}


def calibration_error(bins: np.ndarray) -> float:
    """From `calibration_bins`: the mean gap between the scores and the fraction of positives."""
    return float(np.abs(bins[0] - bins[1]) @ bins[2] / bins[2].sum())


def calibration_bins(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """[3, bins]: the mean score, the fraction of positives and the rows, in tenths by score."""
    edges = np.quantile(scores, np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1])
    bins = np.unique(np.searchsorted(edges, scores), return_inverse=True)[1]
    rows = np.bincount(bins)
    return np.array([np.bincount(bins, scores) / rows, np.bincount(bins, labels) / rows, rows])


def one_against_rest(labels: np.ndarray, scores: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Labels and scores for each class that has rows both in it and out of it."""
    if scores.shape[1] == 1:
        return [(labels, scores[:, 0])]
    return [((labels == c).astype(float), scores[:, int(c)]) for c in np.unique(labels)]


def measure(
    labels: np.ndarray, scores: np.ndarray, is_regression: bool, top: int
) -> dict[str, float | None]:
    """For several classes, each metric is the mean of each class against the rest."""
    if is_regression:
        errors = scores[:, 0] - labels
        return {
            "auc": None,
            "r2": float(1 - np.mean(errors**2) / labels.var()),
            "rmse": float(np.mean(errors**2) ** 0.5),
            "mae": float(np.abs(errors).mean()),
            "spearman": float(spearmanr(labels, scores[:, 0]).statistic) if np.ptp(scores) else 0.0,
        }
    each = [binary_metrics(*pair, top) for pair in one_against_rest(labels, scores)]
    metrics: dict[str, float | None] = {n: float(np.mean([m[n] for m in each])) for n in each[0]}
    if scores.shape[1] > 1:
        metrics["accuracy"] = float(np.mean(scores.argmax(axis=1) == labels))
    return metrics

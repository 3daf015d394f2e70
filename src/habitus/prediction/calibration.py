"""Makes log-odds agree with how often an outcome happens."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit


def log_loss(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, logits) - labels * logits


def fit_intercept(logits: np.ndarray, positives: float) -> float:
    """What to add for the probabilities to sum to the positives: half of one, if there are none."""
    if not len(logits):
        return 0
    target = np.clip(positives, 0.5, len(logits) - 0.5)
    bound = np.abs(logits).max() + 30
    return brentq(lambda added: expit(logits + added).sum() - target, -bound, bound, xtol=1e-6)

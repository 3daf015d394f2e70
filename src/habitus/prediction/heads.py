"""Heads: the models that predict a task's label from features."""

import warnings
from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from habitus.errors import HabitusError
from habitus.prediction.deep_heads import MLP, DeepFM, fit_network

# From features to [rows, classes] log-odds, or to [rows, 1] numbers.
Predictor = Callable[[np.ndarray], np.ndarray]
ROUNDS = 120


def lightgbm_settings(features: np.ndarray, seed: int) -> dict[str, Any]:
    """One thread, so that results do not depend on the machine. Fits run side by side instead."""
    rows, width = features.shape
    return {
        "learning_rate": 0.05, "num_leaves": 12 if rows < 50_000 else 53, "max_bin": 31,
        "feature_fraction": min(1, max(0.2, 8 / width)), "lambda_l2": min(10, rows / 100),
        "min_data_in_leaf": int(np.clip(rows // 20, 2, 30)), "seed": seed, "num_threads": 1,
        "bin_construct_sample_cnt": 25_000,  # ample for so few bins
        "deterministic": True, "force_col_wise": True, "verbose": -1,
    }  # fmt: skip


def _lightgbm(x: np.ndarray, y: np.ndarray, classes: int, seed: int) -> Predictor:
    objective = {0: "regression", 2: "binary"}.get(classes, "multiclass")
    settings = lightgbm_settings(x, seed) | {
        "objective": objective,
        "num_class": classes if classes > 2 else 1,
    }
    trees = lightgbm.train(settings, lightgbm.Dataset(x, y), ROUNDS)
    return lambda x: _with_base_class(
        np.asarray(trees.predict(x, raw_score=True, num_threads=1)), classes
    )


def _linear(x: np.ndarray, y: np.ndarray, classes: int, seed: int) -> Predictor:
    # The prior is that all the features together move the log-odds by about 1.5.
    strength = 2 / x.shape[1]
    if not classes:
        line = Ridge(alpha=1 / strength).fit(x, y)
        return lambda x: line.predict(x)[:, None]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        line = LogisticRegression(alpha=1 / strength, max_iter=200).fit(x, y)
    return lambda x: _with_base_class(line.decision_function(x), classes)


def _scaled(fit: Callable[..., Predictor]) -> Callable[..., Predictor]:
    """Counts have long tails and gaps, which only trees take as they are."""

    def fit_scaled(x: np.ndarray, y: np.ndarray, classes: int, seed: int) -> Predictor:
        typical = np.abs(np.nan_to_num(x)).mean(axis=0) + 1e-6
        squeezed = np.ma.masked_invalid(np.arcsinh(x / typical))
        mean, spread = squeezed.mean(axis=0).filled(0), squeezed.std(axis=0).filled(1)
        spread[spread < 1e-5] = np.inf

        def scale(x: np.ndarray) -> np.ndarray:
            scaled = np.nan_to_num((np.arcsinh(x / typical) - mean) / spread)
            return scaled.clip(-5, 5).astype(np.float32)

        predict = fit(scale(x), y, classes, seed)
        return lambda x: predict(scale(x))

    return fit_scaled


HEADS: dict[str, Callable[..., Predictor]] = {
    "lightgbm": _lightgbm,
    "logistic": _scaled(_linear),
    "mlp": _scaled(lambda *data: fit_network(MLP, *data)),
    "deepfm": _scaled(lambda *data: fit_network(DeepFM, *data)),
}


def check_head(head: str) -> None:
    if head not in HEADS:
        raise HabitusError(f"There is no head {head!r}. The heads are {', '.join(HEADS)}.")


def fit_head(
    head: str, x: np.ndarray, y: np.ndarray, classes: int, seed: int, kept_share: float = 1
) -> Predictor:
    """A function to [rows, 1], a number or the positive class's chance; or to [rows, classes].

    `classes` is 0 for a number. `kept_share` of the negatives were kept for training, and the
    chances are corrected for that.
    """
    if not classes:
        mean, spread = y.mean(), y.std() or 1
        standard = HEADS[head](x, (y - mean) / spread, 0, seed)
        return lambda x: mean + spread * standard(x).astype(float)
    present, codes = np.unique(y.astype(int), return_inverse=True)
    odds = HEADS[head](x, codes, len(present), seed)

    def chances(x: np.ndarray) -> np.ndarray:
        logits = np.full((len(x), classes), -30.0)
        logits[:, present] = log_softmax(odds(x), axis=1)
        logits[:, 0] -= np.log(kept_share)
        return softmax(logits, axis=1)[:, int(classes == 2) :]

    return chances


def _with_base_class(scores: np.ndarray, classes: int) -> np.ndarray:
    scores = scores.reshape(len(scores), -1)
    return np.hstack([np.zeros_like(scores), scores]) if classes == 2 else scores

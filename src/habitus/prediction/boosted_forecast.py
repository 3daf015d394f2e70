"""The head of an audience: a model's forecast, rescaled, and trees that correct it."""

from typing import Any

import lightgbm
import numpy as np
from scipy.optimize import minimize_scalar

from habitus.prediction.calibration import fit_intercept, log_loss
from habitus.prediction.heads import Head, lightgbm_settings
from habitus.prediction.training_set import TrainingSet
from habitus.tasks.users import UserIndex

MIN_IN_CLASS, FOLDS, MAX_ROUNDS, ROUNDS_WITHOUT_FORECAST = 20, 3, 200, 30
SLOPE_PRIOR_STD = 0.15
MAX_LOSS_RATIO = 0.998  # of the trees' held-out loss to the forecast's, for them to be kept


class BoostedForecast(Head):
    """log-odds = slope · forecast + trees(x), where the forecast is the first column of x.

    An item's popularity moves, so each window is fitted at its own intercept, and the head keeps
    none. A window counts half as much as the next.
    """

    has_intercept = False

    def __init__(self, users: UserIndex, has_forecast: bool) -> None:
        super().__init__()
        self.users, self.has_forecast = users, has_forecast
        self.slope = 1.0
        self.trees: lightgbm.Booster | None = None

    def fit(self, x: np.ndarray, y: np.ndarray, classes: int, training: TrainingSet) -> None:
        forecast = x[:, 0].astype(float)

        def logits(slope: float) -> np.ndarray:
            found = slope * forecast + training.offsets
            for at in (training.windows == window for window in np.unique(training.windows)):
                found[at] += fit_intercept(found[at], y[at].sum())
            return found

        def loss(slope: float) -> float:
            return log_loss(logits(slope), y).sum() + ((slope - 1) / SLOPE_PRIOR_STD) ** 2 / 2

        self.slope = minimize_scalar(loss, bounds=(0.1, 2), options={"xatol": 0.01}).x
        self.trees = self._boost(x, y, logits(self.slope), training)

    def predict(self, x: np.ndarray) -> np.ndarray:
        correction = self.trees.predict(x, raw_score=True) if self.trees else 0
        return self.slope * x[:, 0].astype(float) + correction

    def _boost(
        self, x: np.ndarray, y: np.ndarray, start: np.ndarray, training: TrainingSet
    ) -> lightgbm.Booster | None:
        """Boosts on from `start`, for as many rounds as are best on users held out."""
        is_enough = min(y.sum(), (1 - y).sum()) >= MIN_IN_CLASS
        if self.has_forecast and not is_enough:
            return None
        settings, weights = lightgbm_settings(x, self.seed), 0.5**training.windows
        settings["objective"] = "binary"
        data = lightgbm.Dataset(x, y, weight=weights, init_score=start, params=settings)
        rounds = 0 if self.has_forecast else ROUNDS_WITHOUT_FORECAST
        if is_enough:
            fold = (self.users.hash_uniform(training.table.rows.users, "head 0") * FOLDS).astype(
                int
            )
            folds = [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in range(FOLDS)]
            stop = lightgbm.early_stopping(10, verbose=False)
            curves: Any = lightgbm.cv(settings, data, MAX_ROUNDS, folds, callbacks=[stop])
            losses = curves["valid binary_logloss-mean"]
            if losses[-1] < MAX_LOSS_RATIO * np.average(log_loss(start, y), weights=weights):
                rounds = max(rounds, len(losses))
        return lightgbm.train(settings, data, rounds) if rounds else None

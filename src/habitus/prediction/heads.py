"""Heads: the models that predict a task's label from a matrix of features."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from torch import nn

from habitus.errors import HabitusError
from habitus.prediction.boosting import lightgbm, lightgbm_settings, rows_of
from habitus.prediction.deep_heads import MLP, DeepFM, fit_network

ROUNDS, LEARNING_RATE = 60, 0.1
# The same bins suit any seed, and any size of leaf.
BINNING = {"bin_construct_sample_cnt": 5000, "data_random_seed": 0, "feature_pre_filter": False}
ROWS_PER_TREE = 30_000  # of more, each few trees see another sample


class Head(ABC):
    is_thread_safe: ClassVar[bool] = False  # whether several can be fitted side by side

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self.has_features = False  # those that it will be fitted to, so that `fit` needs none

    @classmethod
    def maker(cls, features: Callable[[], np.ndarray]) -> Callable[[int, np.ndarray], "Head"]:
        """From a seed and some sorted rows of the features, to a head for those rows.
        Such heads share whatever work they can."""
        return lambda seed, rows: cls(seed)

    @abstractmethod
    def fit(self, x: np.ndarray, y: np.ndarray, classes: int) -> None:
        """`y` has indices of `classes` classes or, if that is 0, standardised numbers."""

    @abstractmethod
    def predict(self, x: np.ndarray) -> np.ndarray:
        """[rows] numbers or log-odds, or with over two classes, [rows, classes] logits."""


class LightGBMHead(Head):
    is_thread_safe = True

    def __init__(self, seed: int = 0, binned: lightgbm.Dataset | None = None) -> None:
        """`binned` has the features that it will be fitted to."""
        super().__init__(seed)
        self._binned, self.has_features = binned, binned is not None

    @classmethod
    def maker(cls, features: Callable[[], np.ndarray]) -> Callable[[int, np.ndarray], Head]:
        data = _binned(features())
        return lambda seed, rows: cls(seed, rows_of(data, rows))

    def fit(self, x: np.ndarray, y: np.ndarray, classes: int) -> None:
        data = (self._binned or _binned(x)).set_label(y)
        settings = (
            lightgbm_settings((len(y), data.num_feature()), self.seed)
            | BINNING
            | {
                "objective": {0: "regression", 2: "binary"}.get(classes, "multiclass"),
                "num_class": classes if classes > 2 else 1,
                "learning_rate": LEARNING_RATE,
                "bagging_fraction": min(1, ROWS_PER_TREE / len(y)),
                "bagging_freq": 10,
            }
        )
        self.trees = lightgbm.train(settings, data, ROUNDS, keep_training_booster=True)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.trees.predict(x, raw_score=True, num_threads=1))


def _binned(x: np.ndarray) -> lightgbm.Dataset:
    return lightgbm.Dataset(
        x, np.zeros(len(x)), params=lightgbm_settings(x.shape, 0) | BINNING
    ).construct()


class ArcsinhScaler:
    """Counts have long tails and gaps, which only trees take as they are."""

    def __init__(self, x: np.ndarray) -> None:
        self.unit = np.abs(np.nan_to_num(x)).mean(axis=0) + 1e-6
        squeezed = np.ma.masked_invalid(np.arcsinh(x / self.unit))
        self.mean, self.std = squeezed.mean(axis=0).filled(0), squeezed.std(axis=0).filled(1)
        self.std[self.std < 1e-5] = np.inf

    def __call__(self, x: np.ndarray) -> np.ndarray:
        scaled = np.nan_to_num((np.arcsinh(x / self.unit) - self.mean) / self.std)
        return scaled.clip(-5, 5).astype(np.float32)


class LinearHead(Head):
    def fit(self, x: np.ndarray, y: np.ndarray, classes: int) -> None:
        # The prior is that all the features together move the log-odds by about 1.5.
        self.scale, penalty = ArcsinhScaler(x), x.shape[1] / 2
        if not classes:
            self._line = Ridge(alpha=penalty).fit(self.scale(x), y).predict
            return
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            line = LogisticRegression(alpha=penalty, max_iter=200).fit(self.scale(x), y)
        self._line = line.decision_function

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self._line(self.scale(x))


class MLPHead(Head):
    network_type: ClassVar[type[nn.Module]] = MLP

    def fit(self, x: np.ndarray, y: np.ndarray, classes: int) -> None:
        self.scale, self.classes = ArcsinhScaler(x), classes
        self._network = fit_network(self.network_type, self.scale(x), y, classes, self.seed)

    def predict(self, x: np.ndarray) -> np.ndarray:
        outputs = self._network(self.scale(x))
        if self.classes == 2:
            return outputs[:, 1] - outputs[:, 0]
        return outputs if self.classes else outputs[:, 0]


class DeepFMHead(MLPHead):
    network_type = DeepFM


HEADS: dict[str, type[Head]] = {
    "lightgbm": LightGBMHead,
    "logistic": LinearHead,
    "mlp": MLPHead,
    "deepfm": DeepFMHead,
}


def find_head(name: str) -> type[Head]:
    if name not in HEADS:
        raise HabitusError(f"There is no head {name!r}. The heads are {', '.join(HEADS)}.")
    return HEADS[name]

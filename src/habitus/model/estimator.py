"""Vectors inside a scikit-learn pipeline."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from habitus.errors import HabitusError
from habitus.model.trained import as_model
from habitus.model.vectors import wide_names


class Embedder(TransformerMixin, BaseEstimator):
    """Turns rows of (user, cutoff) into vectors, each from the events before its own cutoff.

    Args:
        model: A pre-trained model or its folder. Fitting does not change it.
        log: Best a store, since any other form is read again for each `transform`.
        allow_later_model: Go on although the model was trained on events after some cutoff.
    """

    def __init__(
        self, model: Any, log: Any, device: str | None = None, allow_later_model: bool = False
    ) -> None:
        self.model, self.log, self.device = model, log, device
        self.allow_later_model = allow_later_model

    def fit(self, X: Any, y: Any = None) -> Self:
        self.model_ = as_model(self.model)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """`X` is a data frame with `user` and `at`, or any table of just those two, in order."""
        check_is_fitted(self)
        names = list(getattr(X, "column_names", getattr(X, "columns", [])))
        if {"user", "at"} <= set(names):
            columns = [X["user"], X["at"]]
        else:
            columns = [X[name] for name in names] or [
                list(column) for column in zip(*X, strict=True)
            ]
        if len(columns) != 2:
            raise HabitusError(
                "Give two columns, the user and the cutoff; or name them user and at."
            )
        rows = pa.table(columns, names=["user", "at"])
        vectors = self.model_.embed(
            self.log, users=rows, device=self.device, allow_later_model=self.allow_later_model
        )["embedding"]
        return vectors.combine_chunks().flatten().to_numpy().reshape(len(rows), -1).copy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(wide_names(self.model_.method.width), dtype=object)

"""Vectors inside a scikit-learn pipeline."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from habitus.errors import HabitusError
from habitus.io.logs import DataFrame, Log
from habitus.model.trained import Model, as_model
from habitus.model.vector_table import wide_names
from habitus.outputs import PathLike

# A table with `user` and `at`, or any table of just those two columns, in that order.
type UserCutoffs = DataFrame | np.ndarray | Sequence[Sequence[object]]


class Embedder(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer from rows of (user, cutoff) to vectors.

    Each vector is made from the events before its own row's cutoff.

    Args:
        model: A pre-trained model or its folder. Fitting does not change it.
        log: Best a store, since any other form is read again for each `transform`.
        device: "cpu", "cuda" or the like; by default a GPU if there is one.
        allow_later_model: Go on although the model was trained on events after some cutoff.

    Example:
        >>> import habitus
        >>> events = habitus.simulate(100, days=30).events
        >>> model = habitus.pretrain(events, "lstm", until="2023-02-20", epochs=1, cuts=1, dim=4)
        >>> rows = [(1, "2023-02-21"), (1, "2023-02-25")]
        >>> embedder = habitus.Embedder(model, events).fit(rows)
        >>> embedder.transform(rows).shape, embedder.get_feature_names_out()[-1]
        ((2, 8), 'e7')
    """

    def __init__(
        self,
        model: Model | PathLike,
        log: Log,
        device: str | None = None,
        allow_later_model: bool = False,
    ) -> None:
        self.model, self.log, self.device = model, log, device
        self.allow_later_model = allow_later_model

    def fit(self, X: UserCutoffs, y: object = None) -> Self:
        """Opens the model. `X` and `y` are not used."""
        self.model_ = as_model(self.model)
        return self

    def transform(self, X: UserCutoffs) -> np.ndarray:
        """A vector for each row of `X`, which has `user` and `at`, or just those two in order."""
        check_is_fitted(self)
        rows = _as_table(X)
        vectors = self.model_.embed(
            self.log, users=rows, device=self.device, allow_later_model=self.allow_later_model
        )["embedding"]
        return vectors.combine_chunks().flatten().to_numpy().reshape(len(rows), -1).copy()

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """The names of the output's columns: `e0`, `e1` and so on."""
        check_is_fitted(self)
        return np.array(wide_names(self.model_.method.width), dtype=object)


def _as_table(rows: Any) -> pa.Table:
    names = list(getattr(rows, "column_names", getattr(rows, "columns", [])))
    if {"user", "at"} <= set(names):
        names = ["user", "at"]
    columns = [rows[name] for name in names] or list(map(list, zip(*rows, strict=True)))
    if len(columns) != 2:
        raise HabitusError("Give two columns, the user and the cutoff; or name them user and at.")
    return pa.table(columns, names=["user", "at"])

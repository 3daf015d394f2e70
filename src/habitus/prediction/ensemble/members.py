"""The models of an ensemble. Each gives a z up to a constant, and each feature's part of it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy import sparse

from habitus.prediction.boosting import lightgbm, lightgbm_settings, parse_booster, rows_of
from habitus.prediction.ensemble.links import Link
from habitus.prediction.fitted import Array, Fitted

NEWTON_STEPS, TOLERANCE = 8, 1e-3
SCALING_ROWS, HESSIAN_ROWS, CACHED_CELLS = 1500, 3000, 1 << 15


@dataclass(frozen=True)
class Examples:
    link: Link
    x: np.ndarray
    y: np.ndarray  # a number is scaled to a size of about 1
    weights: np.ndarray
    offsets: np.ndarray  # in z, and known beforehand
    groups: np.ndarray  # each has an intercept of its own, as the outcome's level moves with time
    ages: np.ndarray  # in horizons, from 0 for the latest

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(self.link, *(getattr(self, f.name)[which] for f in fields(self)[1:]))

    def without_features(self) -> Self:
        """Which is quick to take rows of."""
        return replace(self, x=self.x[:, :0])

    def scaled(self) -> tuple[Self, float, float]:
        """With labels of a size of about 1; and the shift and the scale that undo that."""
        if self.link is Link.LOG:
            size = np.average(self.y.clip(0), weights=self.weights)
            net = np.average(self.y, weights=self.weights)  # so totals are net of refunds
            return replace(self, y=self.y.clip(0) / size), 0.0, net
        if self.link is Link.IDENTITY:
            shift, scale = self.y.mean(), self.y.std() or 1
            return replace(self, y=(self.y - shift) / scale), shift, scale
        return self, 0.0, 1.0

    def levels(self, z: np.ndarray | float = 0) -> np.ndarray:
        """For each row, the intercept that suits z in its group."""
        z, levels = z + self.offsets, np.zeros(len(self.y))
        for at in (self.groups == group for group in np.unique(self.groups)):
            levels[at] = self.link.level(z[at], self.y[at], self.weights[at])
        return levels

    @property
    def informative(self) -> int:
        """How many rows do not have the commonest label."""
        return len(self.y) - int(np.unique(self.y, return_counts=True)[1].max(initial=0))


def fit_glm(
    examples: Examples, z: np.ndarray, penalty: float, start: np.ndarray | None = None
) -> np.ndarray:
    """The ridge coefficients of z [rows, n], by Newton's method."""
    link, y, weights = examples.link, examples.y, examples.weights
    groups = np.unique(examples.groups, return_inverse=True)[1]
    b, z = np.zeros(z.shape[1]) if start is None else start, z.astype(np.float32, copy=False)
    outputs = z @ b.astype(np.float32)
    outputs = outputs + examples.offsets + examples.levels(outputs)

    def loss(outputs: np.ndarray, b: np.ndarray) -> float:
        return weights @ link.loss(outputs, y) + penalty * b @ b / 2

    best = loss(outputs, b)
    for _ in range(NEWTON_STEPS):
        gradient, curvature = (weights * slope for slope in link.slopes(outputs, y))
        # The groups' intercepts are solved for apart, which centres each group's rows.
        by_group = sparse.csr_array((curvature.astype(np.float32), (groups, np.arange(len(y)))))
        totals = by_group.sum(axis=1) + 0.01
        means, level = by_group @ z / totals[:, None], np.bincount(groups, gradient) / totals
        gradient = (gradient - curvature * level[groups]).astype(np.float32) @ z + penalty * b
        rows, shares = _telling_rows(curvature)
        scaled = (z[rows] - means[groups[rows]]) * np.sqrt(shares, dtype=np.float32)[:, None]
        step = np.linalg.solve(scaled.T @ scaled + penalty * np.eye(len(b)), gradient)
        change = z @ step.astype(np.float32) + (level - means @ step)[groups]
        for size in 0.5 ** np.arange(10):
            if (tried := loss(outputs - size * change, b - size * step)) <= best:
                break
        else:
            break
        outputs, b = outputs - size * change, b - size * step
        gain, best = best - tried, tried
        if gain < TOLERANCE * abs(best):
            break
    return b


def _telling_rows(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sample for the Hessian, which only steers the steps; and the curvature each stands for."""
    if len(curvature) <= HESSIAN_ROWS:
        return np.arange(len(curvature)), curvature
    ends = curvature.cumsum()
    share = ends[-1] / HESSIAN_ROWS
    marks = share * (np.arange(HESSIAN_ROWS) + 0.5)
    rows, counts = np.unique(np.searchsorted(ends, marks), return_counts=True)
    return rows, counts * share


class Linear(Fitted):
    """A generalised linear model of the features' logarithms. Unlike trees, it extrapolates."""

    kind: Literal["linear"] = "linear"
    columns: list[int]
    sometimes_missing: list[int]  # among those; each has a coefficient for being so
    unit: Array
    mean: Array
    scale: Array
    coefficients: Array

    @classmethod
    def fit(cls, examples: Examples, columns: list[int], penalty: float) -> Self:
        return cls.scaled_for(examples.x, columns).refitted(examples, penalty)

    def refitted(self, examples: Examples, penalty: float) -> Self:
        """With the same scaling."""
        return self.with_coefficients(fit_glm(examples, self.inputs(examples.x), penalty))

    def with_coefficients(self, coefficients: np.ndarray) -> Self:
        return self.model_copy(update={"coefficients": coefficients})

    @classmethod
    def scaled_for(cls, x: np.ndarray, columns: list[int]) -> Self:
        """With no coefficients yet."""
        x = x[:: 1 + len(x) // SCALING_ROWS].take(columns, axis=1)
        missing = np.isnan(x).mean(axis=0)
        partly = np.flatnonzero((missing > 0.01) & (missing < 0.99))
        # The median size of the numbers that are not 0, which sort before the others.
        sizes = np.sort(np.where(x == 0, np.nan, np.abs(x)).T)
        counts = (sizes > 0).sum(axis=1)
        line = cls(
            columns=columns,
            sometimes_missing=partly[np.unique(missing[partly], return_index=True)[1]].tolist(),
            unit=np.nan_to_num(sizes[np.arange(len(columns)), counts // 2], nan=1) / 2,
            mean=np.zeros(0), scale=np.zeros(0), coefficients=np.zeros(0),
        )  # fmt: skip
        squeezed = line._squeezed(x)
        known = (~np.isnan(squeezed)).sum(axis=0).clip(1)
        line.mean = np.nansum(squeezed, axis=0, dtype=float) / known
        std = np.sqrt(np.nansum((squeezed - line.mean.astype(np.float32)) ** 2, axis=0) / known)
        # Rare features are not blown up to the size of common ones.
        line.scale = (std > 1e-5) / np.maximum(std, 0.7)
        return line

    def outputs(self, x: np.ndarray) -> np.ndarray:
        return self.of_inputs(self.inputs(x))

    def of_inputs(self, inputs: np.ndarray) -> np.ndarray:
        return np.einsum("ij,j->i", inputs, self.coefficients)

    def contributions(self, x: np.ndarray) -> np.ndarray:
        terms, parts = self.inputs(x) * self.coefficients, np.zeros(x.shape)
        parts[:, self.columns] = terms[:, : len(self.columns)]
        parts[:, np.take(self.columns, self.sometimes_missing)] += terms[:, len(self.columns) :]
        return parts

    def _squeezed(self, x: np.ndarray) -> np.ndarray:
        """arcsinh, by way of a logarithm, which NumPy computes several times as fast."""
        sizes = np.abs(x, dtype=np.float32)
        sizes *= (1 / self.unit.clip(1e-7)).astype(np.float32)
        sizes.clip(0, 1e18, out=sizes)
        sums = sizes * sizes
        sums += 1
        np.sqrt(sums, out=sums)
        sums += sizes
        np.copysign(np.log(sums, out=sums), x, out=sums)
        return np.hstack([sums, np.isnan(x[:, self.sometimes_missing])], dtype=np.float32)

    def inputs(self, x: np.ndarray) -> np.ndarray:
        inputs = np.empty((len(x), len(self.mean)), np.float32)
        mean, scale = self.mean.astype(np.float32), self.scale.astype(np.float32)
        step, columns, zeros = 1 + CACHED_CELLS // len(mean), np.array(self.columns), 0 * scale
        for first in range(0, len(x), step):
            some = self._squeezed(x[first : first + step].take(columns, axis=1))
            some -= mean
            some *= scale
            some.clip(-8, 8, out=some)
            # Each of these turns NaN into 0.
            np.add(np.fmax(some, zeros), np.fmin(some, zeros), out=inputs[first : first + step])
        return inputs


class Estimate(Fitted):
    """One feature that is already an answer: log-odds, or with a `floor`, an amount."""

    kind: Literal["estimate"] = "estimate"
    column: int
    floor: float = 0
    mean: float = 0
    slope: float = 1

    @classmethod
    def of(cls, examples: Examples, column: int, is_amount: bool = False) -> Self:
        """Taken at its word, so no label is read."""
        known = examples.x[~np.isnan(examples.x[:, column])]
        floor = (0.02 * float(known[:, column].clip(0).mean()) or 1) if is_amount else 0
        mean = cls(column=column, floor=floor).outputs(known).mean()
        return cls(column=column, floor=floor, mean=float(mean))

    def rescaled(self, examples: Examples) -> Self:
        (slope,) = fit_glm(examples, self.outputs(examples.x)[:, None], penalty=1)
        return self.model_copy(update={"slope": float(slope)})

    def outputs(self, x: np.ndarray) -> np.ndarray:
        z = x[:, self.column].astype(float)
        z = np.log(z.clip(0) + self.floor) if self.floor else z
        return self.slope * np.nan_to_num(z - self.mean)

    def contributions(self, x: np.ndarray) -> np.ndarray:
        return self.outputs(x)[:, None] * (np.arange(x.shape[1]) == self.column)


class Trees(Fitted):
    """Boosted trees. They also see each example's age, and so can tell what has changed since."""

    kind: Literal["trees"] = "trees"
    columns: list[int]
    text: str  # LightGBM's own format

    @classmethod
    def fit(cls, examples: Examples, columns: list[int], rounds: int, **settings: float) -> "Trees":
        every = np.ones(len(examples.y), bool)
        return Bins(examples, columns, **settings).grow(every, examples, rounds)

    @cached_property
    def booster(self) -> lightgbm.Booster:
        return parse_booster(self.text)

    def outputs(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(
            self.booster.predict(_with_ages(x, self.columns), raw_score=True, num_threads=1)
        )

    def contributions(self, x: np.ndarray) -> np.ndarray:
        """SHAP values."""
        shap, parts = (
            np.asarray(
                self.booster.predict(_with_ages(x, self.columns), pred_contrib=True, num_threads=1)
            ),
            np.zeros(x.shape),
        )
        own, of_age = shap[:, :-2], shap[:, -2:-1]
        # The age is the same for all, so its part comes from how it meets the user's features.
        sizes = np.abs(own) + 1e-12
        parts[:, self.columns] = own + of_age * sizes / sizes.sum(axis=1, keepdims=True)
        return parts


def _with_ages(x: np.ndarray, columns: list[int], ages: np.ndarray | float = 0) -> np.ndarray:
    found = x.take([*columns, 0], axis=1)
    found[:, -1] = ages
    return found


class Bins:
    """Some examples' features in LightGBM's bins, which take as long to fill as trees to grow."""

    def __init__(
        self, examples: Examples, columns: list[int], fraction: float = 0.2, **settings: float
    ) -> None:
        """`fraction` is as for `lightgbm_settings`."""
        x = _with_ages(examples.x, columns, examples.ages)
        self._settings = (
            lightgbm_settings(x.shape, 0, fraction) | examples.link.objective | {"num_leaves": 12}
        )
        self._settings |= settings
        self._columns, self._data = columns, lightgbm.Dataset(x, examples.y, params=self._settings)

    def grow(self, rows: np.ndarray, own: Examples, rounds: int, **settings: float) -> Trees:
        """On the marked rows. `own` has their weights and offsets, and needs no features."""
        data = rows_of(self._data, np.flatnonzero(rows))
        data.set_weight(own.weights).set_init_score(own.offsets + own.levels())
        booster = lightgbm.train(
            self._settings | settings, data, rounds, keep_training_booster=True
        )
        return Trees(columns=self._columns, text=booster.model_to_string())

"""Places each user at a point, so that users who behave alike are near each other.

Nothing is scaled to unit variance, which would blow up a measure in which users hardly differ.
Activity is in logarithms: a distance of 1 is about e times as many visits.
"""

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from habitus.instants import DAY
from habitus.model.neighbours import damped
from habitus.prediction.fitted import Array, Fitted
from habitus.prediction.segmenting.behaviour import MEASURES, PERIODS, Behaviour
from habitus.prediction.segmenting.tastes import Taste
from habitus.store.store import Store

ACTIVITY = len(MEASURES)  # a point's first columns
MEASURE_WEIGHTS = {"visits": 1, "recency": 1, "tenure": 0.7, "size": 0.6, "value": 0.6}
FIELD_WEIGHTS = {"item": 1, "category": 1, "action": 1, "source": 0.5, "hour": 0.5, "day": 0.5}
TASTE_RADIUS, VECTOR_RADIUS, VECTOR_AXES = 2.5, 1.5, 8
SMALL_VALUE = 0.2  # of the usual one. Below it the scale is linear, and so goes on through zero


class Projection(Fitted):
    """Of a model's vectors, onto their first principal components."""

    mean: Array
    scale: Array
    axes: Array

    @classmethod
    def fit(cls, vectors: np.ndarray) -> "Projection":
        vectors = np.nan_to_num(vectors)
        mean, std = vectors.mean(axis=0, dtype=float), vectors.std(axis=0, dtype=float)
        scale = damped(std)
        count = min(VECTOR_AXES, *vectors.shape)
        axes = randomized_svd(normalize((vectors - mean) / scale), count, random_state=0)[2]
        return cls(mean=mean, scale=scale, axes=axes.T)

    def of(self, vectors: np.ndarray) -> np.ndarray:
        return normalize((np.nan_to_num(vectors) - self.mean) / self.scale) @ self.axes


class Space(Fitted):
    lookback: int  # how far back it reads. It is fixed, or users would drift as their log grew
    usual_size: float
    usual_value: float | None
    tastes: list[Taste]
    projection: Projection | None

    @classmethod
    def fit(
        cls, behaviour: Behaviour, vectors: np.ndarray | None, store: Store, lookback: int
    ) -> "Space":
        values = np.abs(behaviour.measures["value"])
        tastes = (Taste.fit(behaviour, store, field) for field in FIELD_WEIGHTS)
        return cls(
            lookback=lookback,
            usual_size=np.nanmedian(behaviour.measures["size"]),
            usual_value=np.median(values[values > 0]) if (values > 0).any() else None,
            tastes=[taste for taste in tastes if taste],
            projection=None if vectors is None else Projection.fit(vectors),
        )

    def points(self, behaviour: Behaviour, vectors: np.ndarray | None, store: Store) -> np.ndarray:
        """[users, dimensions]"""
        parts = [np.column_stack(list(self.activity(behaviour).values()))]
        if self.tastes:
            taste = np.hstack(
                [FIELD_WEIGHTS[t.field] * t.of(behaviour, store) for t in self.tastes]
            )
            # Drawn into a ball, so that a rare taste is no further out than a common one.
            parts.append(TASTE_RADIUS * taste / np.sqrt(1 + (taste**2).sum(axis=1, keepdims=True)))
        if self.projection:
            assert vectors is not None
            parts.append(VECTOR_RADIUS * self.projection.of(vectors))
        return np.hstack(parts)

    def activity(self, behaviour: Behaviour) -> dict[str, np.ndarray]:
        """A user with no visit in the lookback is taken to have left at its start."""
        measures, visits = behaviour.measures, behaviour.visits
        scaled = {"visits": np.log1p(visits)}
        for name in ("recency", "tenure"):
            fraction = np.nan_to_num(measures[name] * DAY / self.lookback, nan=1)
            scaled[name] = np.log1p(PERIODS * fraction)
        trust = visits / (visits + 1)
        scaled["size"] = trust * np.nan_to_num(np.log(measures["size"] / self.usual_size))
        value = measures["value"] / (self.usual_value or np.nan)
        logarithm = np.arcsinh(value / SMALL_VALUE) - np.arcsinh(1 / SMALL_VALUE)
        scaled["value"] = trust * np.nan_to_num(logarithm)
        return {name: weight * scaled[name] for name, weight in MEASURE_WEIGHTS.items()}

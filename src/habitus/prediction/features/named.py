"""Features that can be put into words."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np


class Topic(NamedTuple):
    """What some features are about. A reason is a topic's phrase, with a user's numbers."""

    title: str
    # Clauses joined by "; ". Their fields are the features' keys, `subject`, `horizon` and
    # `outcome`; or `level`, for the key of the one feature that is set.
    phrase: str
    subject: str = ""  # a name from the log, which so is never read as a template
    absent: str = ""  # what is said of a user with no such numbers; by default, nothing
    # Whether drift is looked for in its first number: by default, if it drives the scores. False
    # suits one that moves by itself as a log grows older.
    is_watched: bool | None = None
    otherwise: str = ""  # the phrase without its first number, for when that points the other way

    def __call__(self, **columns: np.ndarray) -> "Features":
        """Features of this topic, from arrays of [rows], or of [rows, n] for n numbered keys."""
        names = [
            Feature(self, key if column.ndim == 1 else f"{key}_{index}")
            for key, column in columns.items()
            for index in range(1 if column.ndim == 1 else column.shape[1])
        ]
        return Features.of(np.column_stack(list(columns.values())), names)


class Feature(NamedTuple):
    topic: Topic
    key: str


class Features(NamedTuple):
    matrix: np.ndarray  # [rows, features], with NaN for what has no value
    names: Sequence[Feature]

    @classmethod
    def of(cls, matrix: np.ndarray, names: Sequence[Feature]) -> "Features":
        with np.errstate(over="ignore"):
            matrix = np.maximum(matrix, -1e30, dtype=np.float32)
        return cls(np.minimum(matrix, 1e30, out=matrix), names)

    @classmethod
    def join(cls, parts: Iterable["Features"]) -> "Features":
        """Side by side."""
        matrices, names = zip(*parts, strict=True)
        return cls(np.hstack(matrices), [name for own in names for name in own])

    @classmethod
    def stack(cls, parts: Iterable["Features"]) -> "Features":
        """One above the other."""
        matrices, names = zip(*parts, strict=True)
        return cls(np.vstack(matrices), names[0])

    def column(self, topic: Topic, key: str) -> np.ndarray:
        return self.matrix[:, self.names.index(Feature(topic, key))].astype(float)

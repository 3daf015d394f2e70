"""Whether the users who are scored are still like those whom the predictor was fitted for."""

from collections.abc import Sequence
from string import Formatter
from typing import Self

import numpy as np

from habitus.prediction.features.builder import FeatureTable
from habitus.prediction.features.named import Feature, Topic
from habitus.prediction.fitted import Array, Fitted

# Of the population stability index, by custom a large shift; and the users that it takes to say.
MAX_SHIFT, MIN_USERS = 0.25, 200


class Reference(Fitted):
    """How one feature was distributed."""

    title: str
    column: int
    edges: Array  # its deciles
    fractions: Array  # between them, and then missing

    @classmethod
    def for_topics(
        cls, topics: Sequence[Topic], table: FeatureTable, blocks: list[str]
    ) -> list[Self]:
        """For the first feature that each topic's phrase names."""
        x, names, found = table.matrix(blocks), table.names(blocks), []
        for topic in topics if len(x) >= MIN_USERS else ():
            named = (Feature(topic, key or "") for _, key, _, _ in Formatter().parse(topic.phrase))
            if feature := next((name for name in named if name in names), None):
                values = x[:, column := names.index(feature)]
                known = np.append(values[~np.isnan(values)], 0)
                edges = np.unique(np.quantile(known, np.arange(1, 10) / 10))
                found.append(
                    cls(
                        title=topic.title,
                        column=column,
                        edges=edges,
                        fractions=_fractions(values, edges),
                    )
                )
        return found

    def shift(self, x: np.ndarray) -> float:
        now = _fractions(x[:, self.column], self.edges)
        return float((now - self.fractions) @ np.log(now / self.fractions))


def drifted(references: Sequence[Reference], x: np.ndarray) -> dict[str, float]:
    shifts = {each.title: each.shift(x) for each in references} if len(x) >= MIN_USERS else {}
    return {title: round(shift, 2) for title, shift in shifts.items() if shift > MAX_SHIFT}


def _fractions(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2) / len(values) + 0.005

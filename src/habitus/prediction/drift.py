"""Whether the users who are scored are still like those whom the predictor was fitted for."""

from collections.abc import Collection, Sequence
from typing import Self

import numpy as np

from habitus.prediction.features.named import Feature, Topic
from habitus.prediction.fitted import Array, Fitted
from habitus.prediction.phrases import phrases_for
from habitus.ranges import starts_run

# Of the population stability index, by custom a large shift; and the users that it takes to say.
MAX_SHIFT, MIN_USERS = 0.25, 200


class Reference(Fitted):
    """How one feature was distributed."""

    title: str
    column: int
    edges: Array  # its deciles
    fractions: Array  # between them, and then missing
    users: int

    @classmethod
    def for_topics(
        cls, drivers: Collection[Topic], x: np.ndarray, names: Sequence[Feature]
    ) -> list[Self]:
        """For the first number that each phrase quotes, among those of the drivers and of the
        topics that show a broken log."""
        found = []
        for column in (p.quoted[0] for p in phrases_for(names) if p.quoted and len(x) >= MIN_USERS):
            topic = names[column].topic
            if topic.is_watched or (topic.is_watched is None and topic in drivers):
                fractions = _fractions(x[:, column], edges := deciles(x[:, column]))
                found.append(cls(
                    title=topic.title, column=column, edges=edges, fractions=fractions, users=len(x)
                ))  # fmt: skip
        return found

    def shift(self, x: np.ndarray) -> float:
        """Less what two samples of one population would show."""
        now = _fractions(x[:, self.column], self.edges)
        by_chance = len(self.edges) * (1 / len(x) + 1 / self.users)
        return float((now - self.fractions) @ np.log(now / self.fractions)) - by_chance


def drifted(references: Sequence[Reference], x: np.ndarray) -> dict[str, float]:
    """Largest first."""
    shifts = {each.title: each.shift(x) for each in references} if len(x) >= MIN_USERS else {}
    titles = sorted(shifts, key=shifts.__getitem__, reverse=True)
    return {title: round(shifts[title], 2) for title in titles if shifts[title] > MAX_SHIFT}


def deciles(values: np.ndarray) -> np.ndarray:
    known = np.sort(values[~np.isnan(values)])
    edges = known[(len(known) - 1) * np.arange(1, 10) // 10] if len(known) else known
    return edges[starts_run(edges)]


def bins_of(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The last bin is for missing values."""
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))


def _fractions(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.bincount(bins_of(values, edges), minlength=len(edges) + 2) / len(values) + 0.005

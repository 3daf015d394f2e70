"""Chooses among a score's largest contributions, and says each with the user's own numbers."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from habitus.prediction.drift import bins_of, deciles
from habitus.prediction.features.named import Feature, Topic
from habitus.prediction.fitted import Array, Fitted
from habitus.prediction.phrases import Phrase, Wording, phrases_for

# Rank correlations of two topics' numbers. Above the first they say the same thing; above the
# second they do for a user whose numbers are equal.
ALIKE, RELATED = 0.9, 0.5
MIN_PUSH = 0.02  # of a reason, as a fraction of the user's first
NO_REASON = "nothing stands out"


def by_topic(names: Sequence[Feature]) -> tuple[list[Topic], sparse.csr_array]:
    """The features' topics, and the matrix [features, topics] that sums by them."""
    index = {topic: i for i, topic in enumerate(dict.fromkeys(name.topic for name in names))}
    cells = np.arange(len(names)), [index[name.topic] for name in names]
    return list(index), sparse.csr_array((np.ones(len(names)), cells))


class Lift(Fitted):
    """How far above the mean z is that of the users in each bin of one feature."""

    column: int
    edges: Array
    means: Array  # [blends, bins], with NaN for an empty bin


class Associations(Fitted):
    """What the numbers that reasons quote went with, among the users at the fit.

    A model plays correlated features off against each other, so a real contribution can still
    mislead: "active yesterday" as a reason to leave. These say which ones would.
    """

    lifts: list[Lift]
    alike: list[tuple[int, int]]  # pairs of topics
    related: list[tuple[int, int]]

    @classmethod
    def fit(cls, x: np.ndarray, names: Sequence[Feature], z: np.ndarray) -> Self:
        """`z` is [blends, rows]."""
        quoted = [(t, c) for t, phrase in enumerate(phrases_for(names)) for c in phrase.quoted]
        topics, columns = np.transpose(quoted)
        z, lifts = z - z.mean(axis=1, keepdims=True), []
        numbers = np.ascontiguousarray(x.T[columns])
        for column, values in zip(columns.tolist(), numbers, strict=True):
            edges = deciles(values)
            bins, count = bins_of(values, edges), len(edges) + 2
            sums = np.array([np.bincount(bins, own, count) for own in z])
            users = np.bincount(bins, minlength=count)
            means = sums / np.where(users, users, np.nan)
            lifts.append(Lift(column=column, edges=edges, means=means.round(6)))
        ranks = rankdata(np.where(np.isnan(numbers), -np.inf, numbers), axis=1) - (len(x) + 1) / 2
        ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-9
        correlations = ranks @ ranks.T

        def pairs_above(correlation: float) -> list[tuple[int, int]]:
            pairs = topics[np.argwhere(correlations > correlation)]
            return sorted({(one, other) for one, other in pairs.tolist() if one < other})

        return cls(lifts=lifts, alike=pairs_above(ALIKE), related=pairs_above(RELATED))


class Explanation(NamedTuple):
    topics: list[Topic]
    contributions: np.ndarray  # [rows, topics]
    x: np.ndarray
    names: Sequence[Feature]
    blends: np.ndarray  # the one that each row is explained by

    def reasons(
        self, count: int, associations: Associations, wording: Wording
    ) -> list[list[str | None]]:
        """[count][rows]: the topics that push hardest in the direction of each row's score, up for
        one above the usual and down for one below. A row may have fewer."""
        phrases, rows = phrases_for(self.names), np.arange(len(self.x))
        signs = np.sign(self.contributions.sum(axis=1, keepdims=True))
        shortened = [phrase.shortened() for phrase in phrases]
        lifts = {
            lift.column: lift.means[self.blends, bins_of(self.x[:, lift.column], lift.edges)]
            * signs[:, 0]
            for lift in associations.lifts
        }
        in_full, in_short = (
            np.column_stack([self._may_be_said(phrase, lifts) for phrase in each])
            for each in (phrases, shortened)
        )
        pushes = self.contributions * signs * (in_full | in_short)
        least = MIN_PUSH * pushes.max(axis=1).clip(1e-6)
        is_alike, is_related = (
            _marks(pairs, len(phrases)) for pairs in (associations.alike, associations.related)
        )
        firsts, seconds = (_first_numbers(self.x, each) for each in (phrases, shortened))
        firsts = np.where(in_full, firsts, seconds)
        found: list[list[str | None]] = []
        for _ in range(count):
            best = pushes.argmax(axis=1)
            texts: list[str | None] = [None if found else NO_REASON] * len(rows)
            for row in np.flatnonzero(pushes[rows, best] > least).tolist():
                phrase = (phrases if in_full[row, best[row]] else shortened)[best[row]]
                texts[row] = phrase.of(self.x[row], signs[row, 0] > 0, wording)
            found.append(texts)
            is_said = (firsts == firsts[rows, best, None]) | (firsts == seconds[rows, best, None])
            pushes[is_alike[best] | (is_related[best] & is_said)] = 0
        return found

    def _may_be_said(self, phrase: Phrase, lifts: dict[int, np.ndarray]) -> np.ndarray:
        """For each row, unless users with such numbers score no further that way than others."""
        may = phrase.has_words(self.x)
        for columns in filter(None, (phrase.leading, phrase.quoted)):
            may &= ~(sum(lifts[column] for column in columns) <= 0)
        return may


def _first_numbers(x: np.ndarray, phrases: Sequence[Phrase]) -> np.ndarray:
    return np.column_stack([x[:, p.quoted[0]] if p.quoted else x[:, 0] * np.nan for p in phrases])


def _marks(pairs: list[tuple[int, int]], size: int) -> np.ndarray:
    marks = np.eye(size, dtype=bool)
    for one, other in pairs:
        marks[one, other] = marks[other, one] = True
    return marks

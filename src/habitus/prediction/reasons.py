"""Puts a score's largest contributions into words, with the user's own numbers."""

from collections.abc import Callable, Sequence
from string import Formatter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from habitus.instants import DAY, format_instant
from habitus.prediction.features.named import Feature, Topic

UNITS = {"day": 1, "hour": 24, "minute": 24 * 60}


def in_words(days: float) -> str:
    """Such as "74 days" or "5 hours"."""
    unit = next((unit for unit, each in UNITS.items() if days * each >= 1), "minute")
    return counted(round(days * UNITS[unit]), unit)


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"


def _number(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


# How a phrase's field is written, by what follows its colon. Any other word is a noun to count.
STYLES: dict[str, Callable[[float], str]] = {
    "days": in_words,
    "number": _number,
    "count": lambda count: f"{count:,.0f}",
    "percent": lambda fraction: f"{fraction:.0%}",
    "hour": lambda hour: f"{round(hour) % 24:02}:00",
    "date": lambda days: format_instant(round(days) * DAY)[:10],
    "happened": lambda label: "this happened" if label else "this did not happen",
    "towards": lambda push: "to" if push > 0 else "away from",
    "rising": lambda momentum: "rising" if momentum > 0 else "falling",
    "did": lambda push: "score high" if push > 0 else "score low",
}


def by_topic(names: Sequence[Feature]) -> tuple[list[Topic], sparse.csr_array]:
    """The features' topics, and the matrix [features, topics] that sums by them."""
    index = {topic: i for i, topic in enumerate(dict.fromkeys(name.topic for name in names))}
    cells = np.arange(len(names)), [index[name.topic] for name in names]
    return list(index), sparse.csr_array((np.ones(len(names)), cells))


class Explanation(NamedTuple):
    topics: list[Topic]
    contributions: np.ndarray  # [rows, topics]
    x: np.ndarray
    names: Sequence[Feature]

    def reasons(self, count: int, horizon: float) -> list[list[str | None]]:
        """[count][rows]: the topics that push hardest in the direction of each row's score, up for
        one above the usual and down for one below. A row may have fewer."""
        pushes = self.contributions * np.sign(self.contributions.sum(axis=1, keepdims=True))
        columns: dict[Topic, dict[str, int]] = {topic: {} for topic in self.topics}
        for column, name in enumerate(self.names):
            columns[name.topic][name.key] = column
        phrases = [
            _Phrase(topic, columns[topic], in_words(horizon).removeprefix("1 "))
            for topic in self.topics
        ]

        def reason(row: int, topic: int) -> str | None:
            if pushes[row, topic] <= 0:
                return None
            return phrases[topic].of(self.x[row], self.contributions[row, topic])

        ranked = np.argsort(-pushes, axis=1, kind="stable")[:, :count].T.tolist()
        found = [[reason(*cell) for cell in enumerate(topics)] for topics in ranked]
        return found + [[None] * len(self.x)] * (count - len(found))


class _Phrase:
    def __init__(self, topic: Topic, columns: dict[str, int], horizon: str) -> None:
        self._topic, self._columns = topic, columns
        self._texts = {None: "", "subject": topic.subject, "horizon": horizon}
        self._clauses = [list(Formatter().parse(clause)) for clause in topic.phrase.split("; ")]

    def of(self, x: np.ndarray, push: float) -> str:
        """A clause whose number the user lacks is left out."""
        clauses = []
        for clause in self._clauses:
            fields = [
                (text, self._field(key, style or "", x, push)) for text, key, style, _ in clause
            ]
            if all(field is not None for _, field in fields):
                clauses.append("".join(f"{text}{field}" for text, field in fields))
        return "; ".join(clauses) or f"{self._topic.title}: none"

    def _field(self, key: str | None, style: str, x: np.ndarray, push: float) -> str | None:
        if key in self._texts:
            return self._texts[key]
        if key == "level":
            return next((name for name, at in self._columns.items() if x[at]), "rare or missing")
        assert key is not None
        number = push if key == "push" else float(x[self._columns[key]])
        if not np.isfinite(number):
            return None
        return STYLES[style](number) if style in STYLES else counted(number, style)

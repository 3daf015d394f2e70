"""Counts how much of a log a vocabulary knows."""

from dataclasses import dataclass

import numpy as np

from habitus.errors import HabitusError
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.schema import SCHEMA
from habitus.store.store import SNAPSHOT_ACTION

# A log is taken for the wrong one when it is not tiny and a column matches less than this.
MIN_FRACTION, MIN_EVENTS_TO_JUDGE = 0.02, 200


@dataclass(frozen=True)
class Coverage:
    events: int
    known: dict[str, int]  # events whose name the vocabulary has, for each field that it uses
    unseen: dict[str, int]  # events with a name that it lacks

    @classmethod
    def measure(
        cls, history: HistoryWindow, vocabulary: Vocabulary, is_selective: bool
    ) -> "Coverage":
        """`is_selective` says that other sources were left out on purpose, and do not count."""
        store = history.store
        codes = {field: vocabulary.translation(store, field) for field in SCHEMA.categorical}
        counts = _count(history, codes["source"] > 0 if is_selective else None)
        snapshot = store.code("action", SNAPSHOT_ACTION)
        if snapshot and counts["action"][snapshot] and not codes["action"][snapshot]:
            raise HabitusError(
                "The log has snapshots, which a model trained without any would take for use. "
                "Leave them out, or pre-train with them."
            )
        known, unseen = {}, {}
        for field in filter(vocabulary.size, SCHEMA.categorical):
            known[field] = int(counts[field][codes[field] > 0].sum())
            # An event needs no item, but it does need a source; and a lost column is no login.
            excused = counts[field][0] if field != "source" and store.has(field) else 0
            unseen[field] = int(counts[field].sum() - excused) - known[field]
        return cls(int(counts["source"].sum()), known, unseen)

    def check(self) -> None:
        """Refuses a log that the model would make nothing of."""
        named = {field: known + self.unseen[field] for field, known in self.known.items()}
        fractions = {field: self.known[field] / count for field, count in named.items() if count}
        if fractions.get("source") == 0 or any(
            fraction < MIN_FRACTION and named[field] >= MIN_EVENTS_TO_JUDGE
            for field, fraction in fractions.items()
        ):
            matched = ", ".join(f"{field} {fraction:.1%}" for field, fraction in fractions.items())
            raise HabitusError(
                f"The log does not match the model's vocabulary. Events that matched: {matched}. "
                "Check the columns (--column ROLE=NAME), or pre-train on this log."
            )


def _count(history: HistoryWindow, is_wanted: np.ndarray | None) -> dict[str, np.ndarray]:
    """The events with each code of each field. `is_wanted` marks the sources that count."""
    store = history.store
    counts = {field: store.events_by_code(field) for field in SCHEMA.categorical}
    if is_wanted is None and history.ranges()[1].sum() == len(store):
        return counts
    counts = {field: np.zeros_like(count) for field, count in counts.items()}
    for rows in history.rows():
        if is_wanted is not None:
            rows = rows[is_wanted[store.column("source")[rows]]]
        for field, count in counts.items():
            count += np.bincount(store.column(field)[rows], minlength=len(count))
    return counts

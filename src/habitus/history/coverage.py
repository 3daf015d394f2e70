"""Counts how much of a log a vocabulary knows."""

from dataclasses import dataclass

import numpy as np

from habitus.errors import HabitusError
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.schema import SCHEMA
from habitus.store.store import SNAPSHOT_ACTION

# A log is taken for the wrong one when it is not tiny and a column matches less than this.
MIN_SHARE, MIN_EVENTS_TO_JUDGE = 0.02, 200


@dataclass(frozen=True)
class Coverage:
    events: int
    known: dict[str, int]  # events whose name the vocabulary has, for each label that it uses
    unseen: dict[str, int]  # events with a name that it lacks

    @classmethod
    def measure(
        cls, history: HistoryWindow, vocabulary: Vocabulary, is_selective: bool
    ) -> "Coverage":
        """`is_selective` says that other sources were left out on purpose, and do not count."""
        store = history.store
        codes = {label: vocabulary.translation(store, label) for label in SCHEMA.categorical}
        counts = {label: np.zeros(len(codes[label]), np.int64) for label in SCHEMA.categorical}
        for rows in history.rows():
            if is_selective:
                rows = rows[codes["source"][store.column("source")[rows]] > 0]
            for label, count in counts.items():
                count += np.bincount(store.column(label)[rows], minlength=len(count))
        snapshot = store.code("action", SNAPSHOT_ACTION)
        if snapshot and counts["action"][snapshot] and not codes["action"][snapshot]:
            raise HabitusError(
                "The log has snapshots, which a model trained without any would take for use. "
                "Leave them out, or pre-train with them."
            )
        known, unseen = {}, {}
        for label in filter(vocabulary.size, SCHEMA.categorical):
            known[label] = int(counts[label][codes[label] > 0].sum())
            # An event needs no item, but it does need a source; and a lost column is no login.
            excused = counts[label][0] if label != "source" and store.has(label) else 0
            unseen[label] = int(counts[label].sum() - excused) - known[label]
        return cls(int(counts["source"].sum()), known, unseen)

    def check(self) -> None:
        """Refuses a log that the model would make nothing of."""
        named = {label: known + self.unseen[label] for label, known in self.known.items()}
        shares = {label: self.known[label] / count for label, count in named.items() if count}
        if shares.get("source") == 0 or any(
            share < MIN_SHARE and named[label] >= MIN_EVENTS_TO_JUDGE
            for label, share in shares.items()
        ):
            matched = ", ".join(f"{label} {share:.1%}" for label, share in shares.items())
            raise HabitusError(
                f"The log does not match the model's vocabulary. Events that matched: {matched}. "
                "Check the columns (--column ROLE=NAME), or pre-train on this log."
            )

"""The rows that a `Predictor` is fitted on, and how they were sampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from habitus.prediction.features import FeatureBuilder, FeatureTable
from habitus.tasks.base import LabelTable, UserTask
from habitus.tasks.context import TaskContext

WINDOWS, MAX_ROWS_PER_WINDOW = 3, 8000
NEGATIVES_PER_POSITIVE, MIN_NEGATIVES = 4, 1500


@dataclass(frozen=True)
class TrainingSet:
    table: FeatureTable
    windows: np.ndarray  # the label window that each row is from: 0 for the latest
    offsets: np.ndarray  # what sampling by label has added to each row's log-odds

    @classmethod
    def of(cls, table: FeatureTable, negative_rate: float = 1) -> Self:
        """Rows that count alike, among which only that fraction of the negatives was kept."""
        return cls(table, np.zeros(len(table), int), np.full(len(table), -np.log(negative_rate)))

    @classmethod
    def from_recent_windows(
        cls, features: FeatureBuilder, task: UserTask, blocks: Sequence[str]
    ) -> Self:
        """A sample of the eligible users at earlier cutoffs, whose outcomes the log holds."""
        rng, context = np.random.default_rng(0), task.context
        cutoffs = (_in_phase(context, cutoff) for cutoff in context.train_cutoffs[:WINDOWS])
        parts, offsets = zip(*(_sample(task.label_table(at), rng) for at in cutoffs), strict=True)
        table = features.table(task, LabelTable.concatenate(parts), blocks)
        windows = np.repeat(range(len(parts)), list(map(len, parts)))
        return cls(table, windows, np.array(offsets)[windows])

    @property
    def labels(self) -> np.ndarray:
        return self.table.rows.labels

    def latest(self) -> Self:
        """The latest window that has any rows."""
        kept = self.windows == self.windows.min(initial=WINDOWS)
        return type(self)(self.table[kept], self.windows[kept], self.offsets[kept])


def _sample(rows: LabelTable, rng: np.random.Generator) -> tuple[LabelTable, float]:
    """Some rows of each class, and what that adds to the log-odds."""
    positives, negatives = (rng.permutation(np.flatnonzero(rows.labels == y)) for y in (1, 0))
    kept = positives[: MAX_ROWS_PER_WINDOW // 2]
    room = min(
        max(MIN_NEGATIVES, NEGATIVES_PER_POSITIVE * len(kept)), MAX_ROWS_PER_WINDOW - len(kept)
    )
    positive_rate, negative_rate = (
        min(1, count / max(1, len(side))) or 1
        for count, side in ((len(kept), positives), (room, negatives))
    )
    return rows[np.sort(np.append(kept, negatives[:room]))], np.log(positive_rate / negative_rate)


def _in_phase(context: TaskContext, cutoff: int) -> int:
    """Where events come in batches, as monthly bills do, an earlier cutoff must follow a batch as
    closely as the context's does, or its users would look more lapsed."""
    if context.span.usual_silence < context.windows.horizon / 4 or cutoff <= context.span.first:
        return cutoff
    return min(cutoff, context.store.span(cutoff).last + context.cutoff - context.span.last)

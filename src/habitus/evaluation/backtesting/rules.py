"""The simple rule that a predictor must beat: what one would do with no model."""

from typing import NamedTuple

import numpy as np

from habitus.instants import DAY
from habitus.prediction.features.builder import FeatureTable
from habitus.prediction.features.counts import RECENCY
from habitus.prediction.heads import LinearHead
from habitus.prediction.task_predictor import TaskPredictor
from habitus.prediction.training_set import TrainingSet
from habitus.tasks.aggregate import Sql
from habitus.tasks.amounts import AmountTask
from habitus.tasks.base import LabelTable, Task
from habitus.tasks.churn import Churn, Comeback
from habitus.tasks.given import GivenTask
from habitus.tasks.items import Use

SHRINKAGE = 0.2  # of a user's recent number towards the mean, so that none is taken for certain


class Rule(NamedTuple):
    basis: str  # what it goes by, in words
    scores: np.ndarray  # [rows, 1 or classes]


def simple_rule(task: Task, earlier: LabelTable, rows: LabelTable) -> Rule:
    """A number is taken to be as it lately was. Anything else is a line, fitted to `earlier`."""
    both = LabelTable.concatenate([earlier, rows])
    basis, x, is_outcome = _basis(task, both)
    if task.is_regression and is_outcome:
        return Rule(basis, _as_before(x[len(earlier) :])[:, None])
    if len(np.unique(earlier.labels)) < 2:
        width = 1 if len(task.classes) <= 2 else len(task.classes)
        usual = earlier.labels[0] if len(earlier) else 0.0
        scores = np.array([usual]) if width == 1 else 1.0 * (np.arange(width) == usual)
        return Rule(basis, np.tile(scores, (len(rows), 1)))
    table = FeatureTable(both, {"rule": RECENCY(rule=x)}, np.arange(len(both)))
    line = TaskPredictor(task, ["rule"], LinearHead()).fit(TrainingSet.of(table[: len(earlier)]))
    return Rule(basis, line.predict(table[len(earlier) :]))


def _basis(task: Task, rows: LabelTable) -> tuple[str, np.ndarray, bool]:
    """Its name, its columns, and whether those are the task's own earlier outcomes."""
    if isinstance(task, Churn | Comeback):
        return "last visit", np.log1p(_days_away(task, rows))[:, None], False
    x = task.rule_features(rows)
    if isinstance(task, AmountTask):
        return f"recent {task.name}", x, True
    if isinstance(task, Sql):
        return "the last horizon's outcome", x, True
    if isinstance(task, Use):
        return task.target.reworded("recent use of the item"), x, False
    if np.array_equal(x, Task.rule_features(task, rows)):
        return "recent activity", x, False
    if isinstance(task, GivenTask):
        return "the last known label", x, True
    return "the task's own rule", x, False


def _days_away(task: Task, rows: LabelTable) -> np.ndarray:
    """Since each row's last activity, or else since the log began."""
    context, parts = task.context, []
    for some, events, segment_ids in context.users.history(rows.users, rows.cutoffs).chunks():
        parts.append(last := np.full(len(some), context.store.first_time))
        is_active = context.activity.is_active(events)
        np.maximum.at(last, segment_ids[is_active], context.store.time[events[is_active]])
    return (rows.cutoffs - np.concatenate(parts)) / DAY


def _as_before(outcomes: np.ndarray) -> np.ndarray:
    """The mean of the columns, with the total of the first, which is the last horizon's."""
    own, last = outcomes.mean(axis=1), outcomes[:, 0]
    if np.isnan(own).all():
        return np.zeros(len(own))
    mean = np.nanmean(own)
    own = (1 - SHRINKAGE) * np.nan_to_num(own, nan=mean) + SHRINKAGE * mean
    return own * np.nanmean(last) / mean if mean > 0 < np.nanmean(last) else own

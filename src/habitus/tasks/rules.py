"""The simple rule for each task, which a head must beat before its gain means anything."""

import numpy as np

from habitus.ranges import latest_as_of
from habitus.tasks.base import Convert, LabelTable, Return, Task
from habitus.tasks.context import TaskContext
from habitus.tasks.given import GivenTask


def simple_rule(
    context: TaskContext, task: Task, rows: LabelTable, item_context: np.ndarray
) -> np.ndarray:
    """What the rule looks at: "the same as last period", in the form that suits the task."""
    if isinstance(task, Convert):
        return item_context[:, 2:3]  # the item's rate so far
    if isinstance(task, GivenTask):
        earlier = _earlier_labels(task.rows, rows, context.windows.horizon)
        if np.isfinite(earlier).mean() >= 0.25:
            classes = np.arange(len(task.classes or ()))
            columns = earlier[:, None] == classes if len(classes) > 2 else earlier[:, None]
            return np.where(np.isnan(earlier)[:, None], np.nan, columns)
    history = context.people.history(rows.people, rows.cutoffs)
    only = task.uses if isinstance(task, Return) else None
    half_lives = context.windows.horizon, context.windows.horizon / 8  # how often, and how lately
    return context.activity.faded(history, half_lives, only)


def _earlier_labels(known: LabelTable, rows: LabelTable, horizon: int) -> np.ndarray:
    """Each row's user's latest label that was settled by its cutoff."""
    found = latest_as_of(known.people, known.cutoffs + horizon, rows.people, rows.cutoffs)
    return np.where(found >= 0, known.labels[found], np.nan)

"""Puts a task to a model, in the terms of its method's `forecaster`."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from habitus.history.batch import Batch
from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.methods.base import Question
from habitus.model.trained import Model
from habitus.tasks.base import Task, UserTask
from habitus.tasks.items import ItemTask

MAX_FIRST_USERS = 512


def make_forecaster(model: Model, task: Task) -> Callable[[Batch], Tensor] | None:
    """A function to [B, 1] log-odds, up to a constant, if the model has an answer to the task."""
    if not (isinstance(task, UserTask) and task.has_forecast):
        return None
    context, store = task.context, task.context.store
    days = context.windows.horizon / DAY
    if not isinstance(task, ItemTask):
        return model.method.forecaster(Question(days, None))
    category = int(context.item_categories[task.item]) or context.new_item_category or 0
    codes = {"item": task.item, "category": category, "source": 0, "action": 0}
    users = np.flatnonzero(HistoryWindow.before(store, context.cutoff).count(task.uses))
    first_users = None
    if len(users):
        history = HistoryWindow.before(store, context.cutoff, users[-MAX_FIRST_USERS:])
        last = task.uses[np.searchsorted(task.uses, history.stops[-1]) - 1]
        codes |= {field: int(store.column(field)[last]) for field in ("source", "action")}
        first_users = model.batch(history)
    known = {f: int(model.vocabulary.translation(store, f)[code]) for f, code in codes.items()}
    return model.method.forecaster(Question(days, known, first_users, len(users)))

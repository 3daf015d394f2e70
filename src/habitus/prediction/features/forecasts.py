"""Puts a task to a model, in the terms of its method's `forecaster`."""

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.methods.base import Question
from habitus.model.trained import Model
from habitus.tasks.base import Task, UserTask
from habitus.tasks.items import ItemTask

MAX_FIRST_USERS = 512


def has_forecast(task: Task) -> bool:
    return isinstance(task, UserTask) and task.forecast_sign != 0


def make_question(model: Model, task: Task) -> Question:
    context, store = task.context, task.context.store
    days = context.windows.horizon / DAY
    if not isinstance(task, ItemTask):
        return Question(days, None)
    codes = {"item": task.item, "category": task.category, "source": 0, "action": 0}
    users = np.flatnonzero(HistoryWindow.before(store, context.cutoff).count(task.uses))
    traits = None
    if len(users):
        history = HistoryWindow.before(store, context.cutoff, users[-MAX_FIRST_USERS:])
        last = task.uses[np.searchsorted(task.uses, history.stops[-1]) - 1]
        codes |= {field: int(store.column(field)[last]) for field in ("source", "action")}
        traits = model.method.item_traits(model.batch(history))
    known = {f: int(model.vocabulary.translation(store, f)[code]) for f, code in codes.items()}
    return Question(days, known, traits, len(users))

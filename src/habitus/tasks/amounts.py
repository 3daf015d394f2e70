"""How much each user will do, and spend."""

import numpy as np

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.tasks.base import LabelTable, TaskType, UserTask
from habitus.tasks.context import TaskContext

RULE_HORIZONS = (1, 4)  # the simple rule looks back over so many


class AmountTask(UserTask):
    task_type = TaskType.REGRESSION
    follows_rhythm = True

    def rule_features(self, rows: LabelTable) -> np.ndarray:
        return np.column_stack([self.recent_outcome(rows, n) / n for n in RULE_HORIZONS])


class Events(AmountTask):
    form = "events"
    question = "How many events does each user have in the next {horizon}?"
    outcomes = "go on to do little", "go on to do a lot"
    past_outcome = "{lag_0:event} in the last {horizon}; {lag_1:count} in the {horizon} before"

    def outcome(self, future: HistoryWindow) -> np.ndarray:
        return self.context.activity.count(future)


class Spend(AmountTask):
    form = "spend"
    question = "How much does each user spend in the next {horizon}?"
    outcomes = "spend little", "spend a lot"
    past_outcome = (
        "spent {lag_0:number} in the last {horizon}; {lag_1:number} in the {horizon} before"
    )

    def __init__(self, name: str, context: TaskContext) -> None:
        super().__init__(name, context)
        if not (context.store.has("value") or context.is_scoring):
            raise HabitusError(
                "spend adds up each event's value, and the log has no value column. Name the "
                "column of amounts with --column value=NAME, or count with the task events."
            )

    def outcome(self, future: HistoryWindow) -> np.ndarray:
        return self.context.activity.total(future, "value")

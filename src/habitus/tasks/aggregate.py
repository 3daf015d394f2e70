"""A question in the user's own SQL."""

import numpy as np

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.tasks.base import LabelTable, TaskType, UserTask
from habitus.tasks.context import TaskContext
from habitus.tasks.queries import Aggregate


class Sql(UserTask):
    form = "sql:AGGREGATE"
    follows_rhythm = True

    def __init__(self, name: str, context: TaskContext, text: str) -> None:
        super().__init__(name, context, text)
        self.aggregate = Aggregate(
            context.store, text, f"the task {name!r}", not context.is_scoring
        )
        if not self.aggregate.expression.has_aggregate:
            raise HabitusError(f"{name} is the same for every user. Try one like sql:count(*) > 2.")
        self.question = "For whom is it true of their events in the next {horizon}?"
        self.outcomes = "it will be false of", "it will be true of"
        if not self.aggregate.is_boolean:
            self.outcomes = "will have a low value", "will have a high value"
            self.task_type = TaskType.REGRESSION
            self.question = "What is its value over each user's events in the next {horizon}?"

    def outcome(self, future: HistoryWindow) -> np.ndarray:
        return self.aggregate(future)

    def rule_features(self, rows: LabelTable) -> np.ndarray:
        return self.recent_outcome(rows)[:, None].astype(float)

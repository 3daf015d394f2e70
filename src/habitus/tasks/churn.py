"""Who will leave, and who will come back."""

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.tasks.base import UserTask


class Churn(UserTask):
    form = "churn"
    question = "Of the users active in the last {recent}, who does nothing in the next {horizon}?"
    follows_rhythm, forecast_sign = True, 1
    outcomes = "stay", "leave"

    def is_eligible(self, history: HistoryWindow) -> np.ndarray:
        recent = history.since(history.cutoffs - self.context.windows.recent)
        return self.context.activity.count(recent) > 0

    def outcome(self, future: HistoryWindow) -> np.ndarray:
        return self.context.activity.count(future) == 0


class Comeback(UserTask):
    form = "comeback"
    question = (
        "Of the users not active in the last {lapse}, who does something in the next {horizon}?"
    )
    follows_rhythm, forecast_sign = True, -1
    outcomes = "stay away", "come back"

    def is_eligible(self, history: HistoryWindow) -> np.ndarray:
        lapse = history.since(history.cutoffs - self.context.windows.lapse)
        return (history.lengths > 0) & (self.context.activity.count(lapse) == 0)

    def outcome(self, future: HistoryWindow) -> np.ndarray:
        return self.context.activity.count(future) > 0

"""Who will leave."""

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.tasks.base import UserTask


class Churn(UserTask):
    form = "churn"
    question = "Of the users active in the last {recent}, who does nothing in the next {horizon}?"
    is_about_absence = has_forecast = True

    def is_eligible(self, history: HistoryWindow) -> np.ndarray:
        recent = history.since(history.cutoffs - self.context.windows.recent)
        return self.context.activity.count(recent) > 0

    def outcome(self, future: HistoryWindow) -> np.ndarray:
        return self.context.activity.count(future) == 0

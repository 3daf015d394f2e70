"""Who will use one item: for the first time, again after a lapse, or at all."""

import numpy as np

from habitus.history.action_roles import is_usual_name
from habitus.history.window import HistoryWindow
from habitus.instants import DAY, format_days, format_instant
from habitus.progress import console
from habitus.tasks.base import LabelTable, UserTask
from habitus.tasks.context import TaskContext
from habitus.tasks.names import refuse_category, unknown_name


class ItemTask(UserTask):
    forecast_sign = 1
    outcomes = "do not go on to use this item", "go on to use this item"

    def __init__(self, name: str, context: TaskContext, item: str) -> None:
        super().__init__(name, context, item)
        store, activity = context.store, context.activity
        self.item = store.code("item", item)
        if not (self.item or context.is_scoring):
            refuse_category(store, name.partition(":")[0], item)
            remedy = "" if context.is_tested else " If it is not released yet, give its --category."
            if context.new_item_category is None:
                raise unknown_name(store, "item", item, remedy)
        # Sorted rows of the store: all the item's, those that use it, and those that show that a
        # user has had it, as an uninstall or a snapshot does.
        self.events = store.rows_with("item", [self.item or -1])
        is_use = is_had = activity.is_active(self.events)
        if not activity.is_selective:
            names = store.names("action").to_pylist()
            removes = [is_usual_name("uninstall", n) and "install" in n.lower() for n in names]
            is_use = is_use & ~np.array([False, *removes])[store.column("action")[self.events]]
            is_had = ~activity.is_passive(self.events)
        self.uses, self.had = self.events[is_use], self.events[is_had]

    @property
    def category(self) -> int:
        return int(self.context.item_categories[self.item]) or self.context.new_item_category or 0

    def is_eligible_after(self, idle: np.ndarray) -> np.ndarray:
        """For the same question about any item: from the time since its last use, or NaN."""
        return np.ones(len(idle), bool)

    def outcome(self, future: HistoryWindow) -> np.ndarray:
        return future.count(self.uses) > 0


class Adopt(ItemTask):
    form = "adopt:ITEM"
    question = "Of the users who have never used the item, who uses it in the next {horizon}?"

    def is_eligible(self, history: HistoryWindow) -> np.ndarray:
        return (history.lengths > 0) & (history.count(self.had) == 0)

    def is_eligible_after(self, idle: np.ndarray) -> np.ndarray:
        return np.isnan(idle)

    def log_odds_shift(self) -> float:
        """An item released within the latest horizon had only a part of it to be adopted in."""
        cutoff, horizon = self.context.cutoff, self.context.windows.horizon
        age = cutoff - self.context.store.time[self.uses].min(initial=cutoff)
        return float(-np.log(np.clip(age / horizon, 1 / 7, 1))) if age > 0 else 0


class AdoptNew(Adopt):
    form = "adopt-new:ITEM"

    def __init__(self, name: str, context: TaskContext, item: str) -> None:
        super().__init__(name, context, item)
        released = context.store.time[self.events].min(initial=context.cutoff)
        if released < context.cutoff - context.windows.recent and not context.is_scoring:
            console.print(
                f"{name}: the item is not new. It is in the log from {format_instant(released)}, "
                f"over {format_days(context.windows.recent / DAY)} ago."
            )


class Use(ItemTask):
    form = "use:ITEM"
    question = "Who uses the item in the next {horizon}?"
    follows_rhythm = True

    def rule_features(self, rows: LabelTable) -> np.ndarray:
        return self.context.recent_activity(rows.users, rows.cutoffs, self.uses)


class Return(Use):
    form = "return:ITEM"
    question = (
        "Of the users who used the item in the last {memory} but not in the last {lapse}, "
        "who uses it in the next {horizon}?"
    )

    def is_eligible(self, history: HistoryWindow) -> np.ndarray:
        in_lapse, in_memory = (
            history.since(history.cutoffs - window).count(self.uses)
            for window in (self.context.windows.lapse, self.context.windows.memory)
        )
        return (in_memory > 0) & (in_lapse == 0)

    def is_eligible_after(self, idle: np.ndarray) -> np.ndarray:
        return (self.context.windows.lapse < idle) & (idle <= self.context.windows.memory)

"""What a task is: a question about users, and the table of labels that answers it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import StrEnum, auto
from typing import ClassVar, Self

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.tasks.context import TaskContext

REGRESSION_METRICS = ("rmse", "mae", "spearman")
CLASSIFICATION_METRICS = (
    "average_precision", "f1", "recall_at_precision_95", "recall_top_5", "recall_top_20",
    "hits_top_n", "calibration_error",
)  # fmt: skip


class TaskType(StrEnum):
    BINARY = auto()  # a label is 0 or 1
    MULTICLASS = auto()  # a label is an index into the task's `classes`
    REGRESSION = auto()  # a label is a number

    @property
    def headline_metric(self) -> str:
        """The one that gets intervals, and decides the verdict."""
        return "r2" if self is TaskType.REGRESSION else "auc"


@dataclass(frozen=True)
class LabelTable:
    """A task's examples, one a row."""

    users: np.ndarray  # their indices in the `UserIndex`
    cutoffs: np.ndarray
    labels: np.ndarray
    items: np.ndarray  # the store's code of the item that each row is about, or 0

    @classmethod
    def of(
        cls,
        users: np.ndarray,
        cutoffs: np.ndarray | int,
        labels: np.ndarray,
        items: np.ndarray | int = 0,
    ) -> Self:
        cutoffs, items = (np.broadcast_to(x, len(users)).astype(np.int64) for x in (cutoffs, items))
        return cls(users, cutoffs, labels.astype(float), items)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


class Task:
    """A question about users. To add one, subclass `UserTask`."""

    form: ClassVar[str]  # as it is typed, with each argument in capitals: "adopt:ITEM"
    question: str  # for the report
    task_type = TaskType.BINARY
    classes: Sequence[str] = ("no", "yes")  # of two, the last is the positive one
    item = 0  # the store's code, if the task is about one item
    is_pairwise: ClassVar[bool] = False  # whether a row is a user and an item, not just a user
    attribute: str | None = None  # the profile's column that holds the answer
    # For reasons: what users with a low score and with a high one do; and the phrase for the
    # labels of the last two horizons, if the task has its own.
    outcomes = ("score low", "score high")
    past_outcome = ""

    def __init__(self, name: str, context: TaskContext, *arguments: str) -> None:
        """`name` is the task as it was typed, and `arguments` are its words for the capitals."""
        self.name, self.context, self.arguments = name, context, arguments

    @property
    def metrics(self) -> Sequence[str]:
        """Those that the report shows after the headline metric."""
        return REGRESSION_METRICS if self.is_regression else CLASSIFICATION_METRICS

    @property
    def is_binary(self) -> bool:
        return self.task_type is TaskType.BINARY

    @property
    def is_regression(self) -> bool:
        return self.task_type is TaskType.REGRESSION

    def describe(self) -> str:
        return self.question

    def describe_scores(self) -> str:
        """The question that a user's score answers."""
        return self.describe()

    def only_among(self, rows: LabelTable) -> LabelTable:
        """Those whose user's past, at the row's cutoff, meets `--among`."""
        among, users = self.context.among, self.context.users
        return rows[among(users.history(rows.users, rows.cutoffs))] if among else rows

    def rule_features(self, rows: LabelTable) -> np.ndarray:
        """What the simple rule looks at: "the same as last period", in the form that suits the
        task. A head must beat that rule before its gain means anything."""
        return self.context.recent_activity(rows.users, rows.cutoffs)

    def item_features(self, rows: LabelTable) -> np.ndarray:
        """What is known of each row's item. Every set of features includes it."""
        return np.zeros((len(rows), 0), np.float32)


class TimedTask(Task, ABC):
    """A task whose labels are read from the log, in the horizon after a cutoff."""

    # Whether the default horizon must outlast a usual gap in visits for the label to mean much.
    follows_rhythm: ClassVar[bool] = False

    @abstractmethod
    def label_table(self, cutoff: int, horizon: int | None = None) -> LabelTable:
        """The horizon is in microseconds, and by default the context's."""

    def describe(self) -> str:
        question = self.question.format(**self.context.windows.summary())
        options = {name: self.context.options.get(name) for name in ("where", "among")}
        return question + "".join(f" With --{name} {sql}." for name, sql in options.items() if sql)

    def future(self, cutoff: int, horizon: int | None = None) -> HistoryWindow:
        """Every user's events from the cutoff up to, but not including, the horizon's end."""
        end = cutoff + (horizon or self.context.windows.horizon)
        window = HistoryWindow.before(self.context.store, end)
        return window.since(np.full(len(window), cutoff))


class UserTask(TimedTask):
    """A task with one label for each eligible user. Start here to add your own.

    Say how the task is typed (`form`), what it asks (`question`, which may name `{horizon}`), and
    what the label is (`outcome`). Override `is_eligible` to ask only of some users. Each of the two
    methods is given only its own side of the cutoff.

        from habitus.tasks import UserTask, register_task

        @register_task
        class Busy(UserTask):
            form = "busy:COUNT"
            question = "Who has at least so many events in the next {horizon}?"

            def outcome(self, future):
                return future.lengths >= int(self.arguments[0])

    "busy:5" is now a task for `predict`, `evaluate` and every other verb. To ship it with
    Habitus, put the class in a file of this folder, and list it in `_BUILT_IN` in `__init__.py`
    instead of decorating it.

    A label is yes or no, unless `task_type` is `TaskType.REGRESSION`, or `TaskType.MULTICLASS` with
    `classes`. `self.context` has the `store`, the `windows`, and
    the `activity`, whose `count(future)` leaves out what was only sent to a user.
    """

    # 1 if it is what a method's `forecaster` answers: the use of `item`, or else doing nothing.
    # -1 if it is the opposite.
    forecast_sign: ClassVar[int] = 0

    def is_eligible(self, history: HistoryWindow) -> np.ndarray:
        """Whom the question is asked of, from every user's events before the cutoff."""
        return history.lengths > 0

    @abstractmethod
    def outcome(self, future: HistoryWindow) -> np.ndarray:
        """Each eligible user's label, from their events in the horizon. NaN is no label."""

    def eligible(self, history: HistoryWindow) -> np.ndarray:
        """Which entries pass both `is_eligible` and `--among`."""
        return np.asarray(self.is_eligible(history), bool) & self.context.is_among(history)

    def label_table(self, cutoff: int, horizon: int | None = None) -> LabelTable:
        users = np.flatnonzero(self.eligible(HistoryWindow.before(self.context.store, cutoff)))
        labels = self.outcome(self.future(cutoff, horizon)[users])
        rows = LabelTable.of(users, cutoff, labels, self.item)
        return rows[~np.isnan(rows.labels)]

    def recent_outcome(self, rows: LabelTable, horizons: int = 1) -> np.ndarray:
        """The outcome over so many horizons before each row's cutoff."""
        history = self.context.users.history(rows.users, rows.cutoffs)
        return self.outcome(history.since(rows.cutoffs - horizons * self.context.windows.horizon))

    def log_odds_shift(self) -> float:
        """How much likelier the outcome is known to be now than in the latest horizon."""
        return 0

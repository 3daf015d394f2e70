"""The tasks whose labels are given: a profile's attribute, or a table of labels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.io.logs import TableLike
from habitus.progress import console
from habitus.ranges import latest_as_of
from habitus.tasks.base import LabelTable, Task, TaskType
from habitus.tasks.context import TaskContext

MAX_CLASSES, MAX_NUMBERED_CLASSES, MIN_IN_CLASS = 100, 10, 5
MIN_WITH_EARLIER_LABEL = 0.25  # the fraction of rows, for that label to be the simple rule


class GivenTask(Task):
    """The labels' values decide its type."""

    def __init__(
        self,
        name: str,
        context: TaskContext,
        users: np.ndarray,
        cutoffs: np.ndarray | int,
        labels: pa.Array,
    ) -> None:
        super().__init__(name, context)
        is_given = labels.is_valid().to_numpy(zero_copy_only=False)
        if not is_given.all():
            console.print(f"{name}: {(~is_given).sum():,} rows have no label, and are left out.")
        self.classes, codes = _encode(name, labels.drop_null())
        rows = LabelTable.of(users[is_given], np.broadcast_to(cutoffs, len(users))[is_given], codes)
        self.rows = self.only_among(rows[np.lexsort((rows.labels, rows.cutoffs, rows.users))])
        if not len(self.rows):
            raise HabitusError(f"{name}: no user with a label meets --among.")
        match self.classes:
            case []:
                self.task_type, self.question = TaskType.REGRESSION, "What is each user's number?"
                self.outcomes = "have a low number", "have a high number"
            case [negative, positive]:
                self.question = f"Is each user's label “{positive}” or “{negative}”?"
                self.outcomes = f"are labelled “{negative}”", f"are labelled “{positive}”"
            case _:
                self.task_type = TaskType.MULTICLASS
                self.question = f"Which of {len(self.classes)} classes is each user in?"
                self.outcomes = "are in other classes", "are in this class"

    def describe_scores(self) -> str:
        if self.is_binary:
            negative, positive = self.classes
            return f"Whose label is “{positive}”, and not “{negative}”?"
        return self.question

    def rule_features(self, rows: LabelTable) -> np.ndarray:
        """The user's latest label that was settled by the row's cutoff, if enough rows have one."""
        settled = self.rows.cutoffs + self.context.windows.horizon
        latest = latest_as_of(self.rows.users, settled, rows.users, rows.cutoffs)[:, None]
        if (latest >= 0).mean() < MIN_WITH_EARLIER_LABEL:
            return super().rule_features(rows)
        earlier = self.rows.labels[latest]
        if self.task_type is TaskType.MULTICLASS:
            earlier = earlier == np.arange(len(self.classes))
        return np.where(latest >= 0, earlier, np.nan)


class Attribute(GivenTask):
    form = "attribute:COLUMN"

    def __init__(self, name: str, context: TaskContext, column: str) -> None:
        if not (profile := context.profile):
            raise HabitusError(f"{name} needs a table of attributes: give it with --profile FILE.")
        if column not in profile.columns:
            known = ", ".join(map(repr, profile.columns)) or "none"
            raise HabitusError(f"The profile has no column {column!r}. Its columns are {known}.")
        users = np.flatnonzero(HistoryWindow.before(context.store, context.cutoff).lengths)
        super().__init__(name, context, users, context.cutoff, profile.column(column, users))
        self.attribute = column


class Labels(GivenTask):
    form = "labels:FILE"

    def __init__(self, name: str, context: TaskContext, source: TableLike) -> None:
        table = context.read(source, "table of labels", "labels")
        users = context.users.find(table.keys)
        if absent := int((users >= context.users.in_store).sum()):
            example = table.keys[int(users.argmax())].as_py()
            if absent == len(users):
                raise HabitusError(
                    f"None of the users of {name}, such as {example!r}, is in the log, whose ids "
                    f"are like {context.users.keys[0].as_py()!r}."
                )
            console.print(
                f"{name}: {absent:,} rows' users are not in the log, such as {example!r}."
            )
        if table.at is None and context.options.get("at") is None:
            raise HabitusError(
                f"{name} has no cutoffs, so the features could hold the very events that its "
                "labels describe. Give the time when the outcome starts, with --at or in a column "
                "`at`. For traits, or outcomes after the log's end, pass --at end."
            )
        if table.at is not None and not context.options.get("horizon"):
            raise HabitusError(
                f"{name} has cutoffs, so give how long each outcome ran, as in --horizon 30d. "
                "Without it, the labels that train a head could overlap those that test it."
            )
        cutoffs = context.cutoff if table.at is None else table.at
        super().__init__(name, context, users, cutoffs, table.columns["label"])


def _encode(task: str, labels: pa.Array) -> tuple[list[str], np.ndarray]:
    """The classes, of which measurements have none, and each row's class or number."""
    levels = labels.unique().sort()
    if pa.types.is_floating(labels.type) and len(levels) > 2:
        numbers = labels.to_numpy()
        if len(levels) > MAX_NUMBERED_CLASSES or (numbers % 1).any():
            if len(numbers) < 2 * MIN_IN_CLASS:
                raise HabitusError(
                    f"{task} needs {2 * MIN_IN_CLASS} labels, and has {len(numbers)}."
                )
            return [], numbers
    codes, names = pc.index_in(labels, levels).to_numpy(), levels.cast(pa.string()).to_pylist()
    counts = np.bincount(codes, minlength=len(names))
    if len(names) > MAX_CLASSES:
        raise HabitusError(
            f"{task} has {len(names):,} different labels, and the limit is {MAX_CLASSES}. "
            f"If they are meant as numbers, correct those that are not, such as {names[-1]!r}."
        )
    is_rare = counts < MIN_IN_CLASS
    if (~is_rare).sum() < 2:
        found = ", ".join(f"{n!r}: {count:,}" for n, count in zip(names[:8], counts, strict=False))
        raise HabitusError(
            f"{task} needs two classes of {MIN_IN_CLASS} rows, and has {found or 'none'}."
        )
    if is_rare.any():
        console.print(f"{task}: {is_rare.sum()} classes of under {MIN_IN_CLASS} rows are pooled.")
        codes = np.where(is_rare, (~is_rare).sum(), np.cumsum(~is_rare) - 1)[codes]
        return [*np.array(names)[~is_rare].tolist(), "(rare classes)"], codes
    # Of two, the higher number or "yes" is the positive one, and otherwise the rarer.
    is_ordered = pa.types.is_floating(labels.type) or names[-1].casefold() in ("yes", "y")
    if len(names) == 2 and not is_ordered and counts[0] < counts[1]:
        return names[::-1], 1 - codes
    return names, codes

"""A log, a cutoff and tasks: what evaluating, fine-tuning and ranking audiences start from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Unpack

import numpy as np

from habitus.downstream.labels import GivenTask
from habitus.downstream.people import People, Profile
from habitus.downstream.tasks import Adopt, Churn, Convert, Return, Task, find_code
from habitus.downstream.windows import Windows
from habitus.errors import HabitusError
from habitus.events.instants import DAY, Duration, Instant, format_days, format_instant
from habitus.events.logs import ReadOptions, open_log
from habitus.events.store import Store
from habitus.events.user_tables import UserTable, read_user_table
from habitus.history.past import Past, resolve_cutoff
from habitus.progress import console

TIMED = ("adopt", "adopt-new", "return", "churn", "convert")
FORMS = (
    "adopt:ITEM, adopt-new:ITEM, return:ITEM, churn, convert:ACTION>ACTION, attribute:COLUMN "
    "and labels:FILE"
)


class TaskOptions(ReadOptions, total=False):
    at: Instant | None  # the test cutoff
    horizon: Duration | None
    lapse: Duration | None
    memory: Duration | None
    actions: Sequence[str] | None  # that count as using an item
    profile: Any


class Study:
    def __init__(self, store: Store, options: TaskOptions, cutoff_needs_labels: bool) -> None:
        self.store, self.options, self.people = store, options, People(store)
        self.cutoff = resolve_cutoff(store, options.get("at"))
        self.windows = Windows.for_span(
            self.cutoff - store.first_time,
            horizon=options.get("horizon"),
            lapse=options.get("lapse"),
            memory=options.get("memory"),
        )
        if cutoff_needs_labels and options.get("at") is None:
            self.cutoff = resolve_cutoff(store, format_instant(self.windows.default_cutoff(store)))
        self.doubts: list[str] = []  # about fairness, which only the user can settle
        self.profile = None
        if options.get("profile") is not None:
            self.profile = Profile(self.read(options["profile"], "profile"), self.people)

    @property
    def train_cutoff(self) -> int:
        """The latest whose label window has closed by the study's cutoff, and is in the log."""
        return min(self.cutoff - self.windows.horizon, self.windows.last_cutoff(self.store))

    def read(self, table: Any, what: str, label: bool = False) -> UserTable:
        return read_user_table(table, what, self.options, label=label, others=not label)

    def task(self, spec: Any, may_be_unreleased: bool = False, remedy: str = "") -> Task:
        """From its name, or from a data frame of labels."""
        if not isinstance(spec, str):
            return self._labels("labels", spec)
        store, windows = self.store, self.windows
        match spec.partition(":"):
            case "churn", "", "":
                return Churn(spec, store, windows)
            case ("adopt" | "adopt-new" | "return") as kind, ":", name if name:
                is_absent = may_be_unreleased and not store.code("item", name)
                item = 0 if is_absent else find_code(store, "item", name, remedy)
                task_type = Return if kind == "return" else Adopt
                task = task_type(spec, store, windows, item, self._actions())
                if kind == "adopt-new":
                    self._note_if_old(task)
                return task
            case "convert", ":", actions if ">" in actions:
                first, _, second = actions.partition(">")
                return Convert(spec, store, windows, first.strip(), second.strip())
            case "attribute", ":", column if column:
                return self._attribute(spec, column)
            case "labels", ":", file if file:
                return self._labels(spec, file)
        raise HabitusError(
            f"There is no task {spec!r}. The tasks are {FORMS}. In a shell, put a task in quotes."
        )

    def doubt(self, text: str) -> None:
        console.print(text)
        self.doubts.append(text)

    def announce(self) -> None:
        windows = ", ".join(f"{name} {length}" for name, length in self.windows.summary().items())
        console.print(f"Cutoff {format_instant(self.cutoff)}; {windows}")

    def _actions(self) -> list[str] | None:
        return as_list(self.options.get("actions")) or None

    def _note_if_old(self, task: Adopt | Return) -> None:
        released = self.store.time[task.touches].min(initial=self.cutoff)
        if released < self.cutoff - self.windows.recent:
            console.print(
                f"{task.name}: the item is not new. It is in the log from "
                f"{format_instant(released)}, over {format_days(self.windows.recent / DAY)} ago."
            )

    def _attribute(self, spec: str, column: str) -> Task:
        if not self.profile:
            raise HabitusError(f"{spec} needs a table of attributes: give it with --profile FILE.")
        if column not in self.profile.columns:
            known = ", ".join(map(repr, self.profile.columns)) or "none"
            raise HabitusError(f"The profile has no column {column!r}. Its columns are {known}.")
        users = np.flatnonzero(Past.before(self.store, self.cutoff).lengths)
        task = GivenTask(spec, users, self.cutoff, self.profile.column(column, users))
        task.attribute = column
        return task

    def _labels(self, name: str, source: Any) -> Task:
        table = self.read(source, "table of labels", label=True)
        people = self.people.find(table.keys)
        if absent := int((people >= self.people.in_store).sum()):
            example = table.keys[int(people.argmax())].as_py()
            if absent == len(people):
                raise HabitusError(
                    f"None of the users of {name}, such as {example!r}, is in the log, whose ids "
                    f"are like {self.people.keys[0].as_py()!r}."
                )
            console.print(
                f"{name}: {absent:,} rows' users are not in the log, such as {example!r}."
            )
        if table.at is None and self.options.get("at") is None:
            self.doubt(
                f"{name}: features come from all events before {format_instant(self.cutoff)}. "
                "If the labels describe some of that time, give their start with --at."
            )
        cutoffs = self.cutoff if table.at is None else table.at
        return GivenTask(name, people, cutoffs, table.columns["label"])


@contextmanager
def open_study(
    log: Any, specs: Sequence[Any], is_tested: bool, **options: Unpack[TaskOptions]
) -> Iterator[Study]:
    """With `is_tested`, the default cutoff leaves a horizon of the log to test on."""
    if not len(specs):
        raise HabitusError(f"Name at least one task with --task. The tasks are {FORMS}.")
    own = TaskOptions.__optional_keys__ - ReadOptions.__optional_keys__
    reading: Any = {name: option for name, option in options.items() if name not in own}
    is_timed = any(isinstance(spec, str) and spec.partition(":")[0] in TIMED for spec in specs)
    with open_log(log, **reading) as store:
        study = Study(store, options, is_tested and is_timed)
        study.announce()
        yield study


def as_list(given: Any) -> list[Any]:
    """One thing or several."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]

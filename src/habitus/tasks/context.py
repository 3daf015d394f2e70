"""A log, a cutoff and tasks: what evaluating, fine-tuning and ranking audiences start from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from habitus.errors import HabitusError
from habitus.history.window import END, HistoryWindow, resolve_cutoff
from habitus.instants import DAY, Duration, Instant, format_days, format_instant
from habitus.io.logs import ReadOptions
from habitus.io.opening import open_log
from habitus.io.user_tables import Kind, UserTable, read_user_table
from habitus.progress import console
from habitus.store.spans import Span
from habitus.store.store import Store
from habitus.tasks.activity import Activity
from habitus.tasks.base import Adopt, Churn, Convert, Return, Task
from habitus.tasks.given import GivenTask
from habitus.tasks.names import find_code, refuse_category
from habitus.tasks.users import Profile, UserIndex
from habitus.tasks.windows import Windows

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
    actions: Sequence[str] | None  # the only ones that count as activity, and as using an item
    passive: Sequence[str] | None  # actions or sources that are sent to users, and never count
    profile: Any


class TaskContext:
    def __init__(
        self, store: Store, options: TaskOptions, kinds: set[str], is_tested: bool
    ) -> None:
        """`kinds` are those of the tasks that are built from the log."""
        self.store, self.options, self.people = store, options, UserIndex(store)
        self.is_dated = options.get("at") not in (None, END)
        self.cutoff = resolve_cutoff(store, options.get("at"))
        self.activity = Activity(store, *(as_list(options.get(n)) for n in ("actions", "passive")))
        if kinds and self.activity.recognised and not self.activity.is_selective:
            names = ", ".join(map(repr, self.activity.recognised))
            console.print(f"Taking {names} as sent to users, not as their activity (--passive).")
        self.windows = self._windows(kinds)
        if kinds and is_tested and not self.is_dated:
            last = self.windows.default_cutoff(Span.of(store))
            self.cutoff = resolve_cutoff(store, format_instant(last))
        self.profile = None
        if options.get("profile") is not None:
            self.profile = Profile(self.read(options["profile"], "profile", "profile"), self.people)

    @property
    def span(self) -> Span:
        return Span.of(self.store, self.cutoff)

    @cached_property
    def train_cutoffs(self) -> list[int]:
        """Latest first: those whose label windows close by the study's cutoff, and hold no gap."""
        span, windows = self.span, self.windows
        latest = self.cutoff - windows.horizon
        if self.cutoff - span.last > span.usual_silence:  # so the log may have ended
            latest = min(latest, windows.last_cutoff(span))
        sound = windows.sound_cutoffs(span, latest)
        if not sound and (gap := windows.spoiling_gap(span, latest)):
            raise HabitusError(
                f"No window before the cutoff can be learned from, because of {gap}. Give another "
                "--at or --horizon."
            )
        return sound or [latest]

    @property
    def train_cutoff(self) -> int:
        return self.train_cutoffs[0]

    def check_running(self) -> None:
        if gap := self.windows.gap_before(self.span, self.cutoff):
            raise HabitusError(
                f"At {format_instant(self.cutoff)} everyone looks lapsed, because of {gap}, in "
                "which the log is all but silent. Add the missing events, or give --at "
                f"{format_instant(gap.start + 1)}."
            )

    def read(self, table: Any, what: str, kind: Kind) -> UserTable:
        found = read_user_table(table, what, self.options, kind, self.store.users["user"].type)
        found.indices_in(self.store.users["key"], what)
        if found.at is not None and found.at.max() < self.store.first_time:
            raise HabitusError(
                f"The cutoffs in the {what} end at {format_instant(found.at.max())}, before the "
                f"log starts at {format_instant(self.store.first_time)}. If that column holds "
                "something else, such as durations, rename it."
            )
        return found

    def task(self, spec: Any, may_be_unreleased: bool = False, remedy: str = "") -> Task:
        """From its name, or from a data frame of labels."""
        if not isinstance(spec, str):
            return self._labels("labels", spec)
        store, activity, windows = self.store, self.activity, self.windows
        match spec.partition(":"):
            case "churn", "", "":
                return Churn(spec, activity, windows)
            case ("adopt" | "adopt-new" | "return") as kind, ":", name if name:
                refuse_category(store, kind, name)
                is_absent = may_be_unreleased and not store.code("item", name)
                item = 0 if is_absent else find_code(store, "item", name, remedy)
                task_type = Return if kind == "return" else Adopt
                task = task_type(spec, activity, windows, item)
                if kind == "adopt-new":
                    self._note_if_old(task)
                return task
            case "convert", ":", actions if ">" in actions:
                first, _, second = actions.partition(">")
                return Convert(spec, activity, windows, first.strip(), second.strip())
            case "attribute", ":", column if column:
                return self._attribute(spec, column)
            case "labels", ":", file if file:
                return self._labels(spec, file)
        raise HabitusError(
            f"There is no task {spec!r}. The tasks are {FORMS}. In a shell, put a task in quotes."
        )

    def announce(self) -> None:
        windows = ", ".join(f"{name} {length}" for name, length in self.windows.summary().items())
        console.print(f"Cutoff {format_instant(self.cutoff)}; {windows}")

    def _windows(self, kinds: set[str]) -> Windows:
        given: Any = {name: self.options.get(name) for name in ("horizon", "lapse", "memory")}
        length = self.cutoff - self.span.first
        windows = Windows.for_span(length, **given)
        if given["horizon"] or not kinds:
            return windows
        gap = self.activity.usual_gap(self.cutoff, same_visit=windows.horizon // 28)
        if gap > windows.horizon:
            # Within less than the usual gap, to stay away is not to leave.
            if kinds & {"churn", "return"}:
                windows = Windows.for_span(length, gap, **given)
            console.print(
                f"Users' visits are usually {format_days(gap / DAY)} apart. The horizon is "
                f"{format_days(windows.horizon / DAY)}; --horizon sets another."
            )
        return windows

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
        users = np.flatnonzero(HistoryWindow.before(self.store, self.cutoff).lengths)
        task = GivenTask(spec, users, self.cutoff, self.profile.column(column, users))
        task.attribute = column
        return task

    def _labels(self, name: str, source: Any) -> Task:
        table = self.read(source, "table of labels", "labels")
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
            raise HabitusError(
                f"{name} has no cutoffs, so the features could hold the very events that its "
                "labels describe. Give the time when the outcome starts, with --at or in a column "
                "`at`. For traits, or outcomes after the log's end, pass --at end."
            )
        if table.at is not None and not self.options.get("horizon"):
            raise HabitusError(
                f"{name} has cutoffs, so give how long each outcome ran, as in --horizon 30d. "
                "Without it, the labels that train a head could overlap those that test it."
            )
        cutoffs = self.cutoff if table.at is None else table.at
        return GivenTask(name, people, cutoffs, table.columns["label"])


@contextmanager
def open_study(
    log: Any, specs: Sequence[Any], is_tested: bool, **options: Unpack[TaskOptions]
) -> Iterator[TaskContext]:
    """With `is_tested`, the default cutoff leaves a horizon of the log to test on."""
    if not len(specs):
        raise HabitusError(f"Name at least one task with --task. The tasks are {FORMS}.")
    own = TaskOptions.__optional_keys__ - ReadOptions.__optional_keys__
    reading: Any = {name: option for name, option in options.items() if name not in own}
    kinds = {spec.partition(":")[0] for spec in specs if isinstance(spec, str)} & set(TIMED)
    with open_log(log, **reading) as store:
        context = TaskContext(store, options, kinds, is_tested)
        context.announce()
        yield context


def as_list(given: Any) -> list[Any]:
    """One thing or several."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]

"""The tasks that are built from the log at a cutoff: who is eligible, and what they then did."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from habitus.errors import HabitusError
from habitus.history.action_roles import is_usual_name
from habitus.history.window import HistoryWindow
from habitus.store.store import Store
from habitus.tasks.activity import Activity
from habitus.tasks.names import find_code
from habitus.tasks.windows import Windows


@dataclass(frozen=True)
class LabelTable:
    """A task's examples."""

    people: np.ndarray
    cutoffs: np.ndarray
    labels: np.ndarray  # 0 or 1, a class's place, or a number
    items: np.ndarray  # the store's code of the item that each is about, or 0

    @classmethod
    def of(
        cls,
        people: np.ndarray,
        cutoffs: np.ndarray | int,
        labels: np.ndarray,
        items: np.ndarray | int = 0,
    ) -> Self:
        cutoffs, items = (
            np.broadcast_to(x, len(people)).astype(np.int64) for x in (cutoffs, items)
        )
        return cls(people, cutoffs, labels.astype(float), items)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


class Task:
    name: str
    classes: list[str] | None = None  # None for a number; else of which the last of two is positive
    attribute: str | None = None  # the profile's column that holds the answer
    question: str


class TimedTask(Task, ABC):
    """Its labels come from the horizon after a cutoff."""

    item: int | None = None  # the store's code, if the task is about one item

    def __init__(self, name: str, activity: Activity, windows: Windows) -> None:
        self.name, self.activity, self.windows = name, activity, windows
        self.store: Store = activity.store
        self.classes = ["no", "yes"]

    @abstractmethod
    def rows(self, cutoff: int) -> LabelTable: ...

    def _around(self, cutoff: int) -> tuple[HistoryWindow, HistoryWindow]:
        """Everyone's past, and their label window."""
        window = HistoryWindow.before(self.store, cutoff + self.windows.horizon)
        return HistoryWindow.before(self.store, cutoff), window.since(np.full(len(window), cutoff))


class Churn(TimedTask):
    question = "Of the users active in the last {recent}, who does nothing in the next {horizon}?"

    def rows(self, cutoff: int) -> LabelTable:
        history, window = self._around(cutoff)
        users = np.flatnonzero(
            self.activity.count(history.since(history.cutoffs - self.windows.recent))
        )
        return LabelTable.of(users, cutoff, self.activity.count(window[users]) == 0)


class ItemTask(TimedTask):
    def __init__(self, name: str, activity: Activity, windows: Windows, item: int) -> None:
        """`item` is 0 for one that is not in the log."""
        super().__init__(name, activity, windows)
        self.item, store = item, self.store
        self.touches = store.rows_with("item", [item or -1])
        is_use = is_had = activity.is_active(self.touches)
        if not activity.is_selective:
            names = store.names("action").to_pylist()
            removes = [is_usual_name("uninstall", n) and "install" in n.lower() for n in names]
            is_use = is_use & ~np.array([False, *removes])[store.column("action")[self.touches]]
            is_had = ~activity.is_passive(self.touches)
        self.uses, self.had = self.touches[is_use], self.touches[is_had]

    def rows(self, cutoff: int) -> LabelTable:
        history, window = self._around(cutoff)
        users = np.flatnonzero(self._is_eligible(history))
        return LabelTable.of(users, cutoff, window[users].count(self.uses) > 0, self.item or 0)

    @abstractmethod
    def _is_eligible(self, history: HistoryWindow) -> np.ndarray: ...


class Adopt(ItemTask):
    question = "Of the users who have never used the item, who uses it in the next {horizon}?"

    def _is_eligible(self, history: HistoryWindow) -> np.ndarray:
        return (history.lengths > 0) & (history.count(self.had) == 0)


class Return(ItemTask):
    question = (
        "Of the users who used the item in the last {memory} but not in the last {lapse}, "
        "who uses it in the next {horizon}?"
    )

    def _is_eligible(self, history: HistoryWindow) -> np.ndarray:
        lately, remembered = (
            history.since(history.cutoffs - window).count(self.uses)
            for window in (self.windows.lapse, self.windows.memory)
        )
        return (remembered > 0) & (lately == 0)


class Convert(TimedTask):
    question = (
        "Of the pairs of user and item with the first action in the next {horizon}, and the "
        "second never before, which have the second by the end of that time?"
    )

    def __init__(
        self, name: str, activity: Activity, windows: Windows, first: str, second: str
    ) -> None:
        super().__init__(name, activity, windows)
        store = self.store
        if first == second:
            raise HabitusError(f"{name} needs two different actions.")
        rows = (store.rows_with("action", [find_code(store, "action", a)]) for a in (first, second))
        self.firsts, self.seconds = (r[store.column("item")[r] > 0] for r in rows)

    def rows(self, cutoff: int) -> LabelTable:
        _, window = self._around(cutoff)
        pairs, began = self._first_times(self.firsts, window)
        done, converted = self._first_times(
            self.seconds, HistoryWindow.before(self.store, cutoff + self.windows.horizon)
        )
        never = np.iinfo(np.int64).max
        place = np.searchsorted(done, pairs)
        converted = np.where(
            np.append(done, -1)[place] == pairs, np.append(converted, 0)[place], never
        )
        is_open = converted >= began
        pairs = pairs[is_open]
        return LabelTable.of(pairs >> 32, cutoff, converted[is_open] < never, pairs & 0xFFFF_FFFF)

    def record(self, cutoff: int) -> np.ndarray:
        """[2, items]: how many users had done each action with each item before the cutoff."""
        history, items = HistoryWindow.before(self.store, cutoff), len(self.store.names("item")) + 1
        pairs = (self._first_times(rows, history)[0] for rows in (self.firsts, self.seconds))
        return np.array([np.bincount(pair & 0xFFFF_FFFF, minlength=items) for pair in pairs])

    def _first_times(
        self, rows: np.ndarray, within: HistoryWindow
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sorted pairs `user << 32 | item` among `rows`, and when each first occurs."""
        users = self.store.users_of(rows)
        inside = (within.starts[users] <= rows) & (rows < within.stops[users])
        users, rows = users[inside], rows[inside]
        pairs, first = np.unique(users << 32 | self.store.column("item")[rows], return_index=True)
        return pairs, self.store.time[rows[first]]

"""Which pairs of user and item will go on from one action to another."""

import numpy as np

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.tasks.base import LabelTable, TimedTask
from habitus.tasks.context import TaskContext
from habitus.tasks.names import find_code

ITEM_BITS = 0xFFFF_FFFF  # of a pair, which is `user << 32 | item`
PRIOR_USERS, MAX_CATEGORIES = 10, 32


class Convert(TimedTask):
    form = "convert:ACTION>ACTION"
    question = (
        "Of the pairs of user and item with the first action in the next {horizon}, and the "
        "second never before, which have the second by the end of that time?"
    )
    is_pairwise, outcomes = True, ("seldom convert", "often convert")

    def __init__(self, name: str, context: TaskContext, first: str, second: str) -> None:
        super().__init__(name, context, first.strip(), second.strip())
        store = context.store
        if len(set(self.arguments)) == 1:
            raise HabitusError(f"{name} needs two different actions.")
        rows = (store.rows_with("action", [find_code(store, "action", a)]) for a in self.arguments)
        self.firsts, self.seconds = (r[store.column("item")[r] > 0] for r in rows)
        self._reach: dict[int, np.ndarray] = {}

    def describe_scores(self) -> str:
        (first, second), horizon = self.arguments, self.context.windows.summary()["horizon"]
        return (
            f"If a user has {first!r} with an item in the next {horizon}, and has never had "
            f"{second!r} with it, does that follow in that time?"
        )

    def label_table(self, cutoff: int, horizon: int | None = None) -> LabelTable:
        future = self.future(cutoff, horizon)
        pairs, began = self._first_times(self.firsts, future)
        done, converted = self._first_times(
            self.seconds, HistoryWindow.before(future.store, future.cutoffs)
        )
        never, index = np.iinfo(np.int64).max, np.searchsorted(done, pairs)
        converted = np.where(
            np.append(done, -1)[index] == pairs, np.append(converted, 0)[index], never
        )
        is_open = converted >= began
        pairs = pairs[is_open]
        rows = LabelTable.of(pairs >> 32, cutoff, converted[is_open] < never, pairs & ITEM_BITS)
        return self.only_among(rows)

    def rule_features(self, rows: LabelTable) -> np.ndarray:
        return self._track_record(rows)[:, 2:]

    def item_features(self, rows: LabelTable) -> np.ndarray:
        categories = self.context.item_categories
        common = np.argsort(-np.bincount(categories)[1:], kind="stable")[:MAX_CATEGORIES] + 1
        one_hot = categories[rows.items, None] == np.intersect1d(common, categories)
        return np.hstack([self._track_record(rows), one_hot])

    def _track_record(self, rows: LabelTable) -> np.ndarray:
        """[rows, 3]: how many users had done each action with the row's item before its cutoff,
        and the ratio of the two, shrunk towards that of all items."""
        record = np.zeros((len(rows), 3), np.float32)
        for cutoff in np.unique(rows.cutoffs).tolist():
            reach, at = self._users_by_item(cutoff), rows.cutoffs == cutoff
            began, converted = reach[:, rows.items[at]]
            usual = reach[1].sum() / max(1, reach[0].sum())
            rate = (converted + PRIOR_USERS * usual) / (began + PRIOR_USERS)
            record[at] = np.column_stack([began, converted, rate])
        return record

    def _users_by_item(self, cutoff: int) -> np.ndarray:
        if cutoff not in self._reach:
            history = HistoryWindow.before(self.context.store, cutoff)
            size = len(history.store.names("item")) + 1
            pairs = (self._first_times(rows, history)[0] for rows in (self.firsts, self.seconds))
            self._reach[cutoff] = np.array([np.bincount(p & ITEM_BITS, None, size) for p in pairs])
        return self._reach[cutoff]

    @staticmethod
    def _first_times(rows: np.ndarray, within: HistoryWindow) -> tuple[np.ndarray, np.ndarray]:
        """The sorted pairs among `rows`, and when each first occurs."""
        store = within.store
        users = store.users_of(rows)
        inside = (within.starts[users] <= rows) & (rows < within.stops[users])
        users, rows = users[inside], rows[inside]
        pairs, first = np.unique(users << 32 | store.column("item")[rows], return_index=True)
        return pairs, store.time[rows[first]]

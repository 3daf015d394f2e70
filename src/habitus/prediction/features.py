"""The blocks of features that heads are given: profile, counts and vectors."""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.model.trained import Model
from habitus.prediction.counts import Counts
from habitus.prediction.embeddings import Embeddings
from habitus.tasks.base import Convert, LabelTable, Task, TimedTask
from habitus.tasks.context import TaskContext


class Features:
    """Remembers what it has computed at each cutoff, since tasks share most of their users."""

    def __init__(self, context: TaskContext, device: str | None = None) -> None:
        self.task_context, self.device = context, device
        self._counts: dict[int, Counts] = {}
        self._known: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}

    def profile(self, task: Task, rows: LabelTable) -> np.ndarray:
        if not self.task_context.profile:
            return np.zeros((len(rows), 0), np.float32)
        return self.task_context.profile.features(rows.people, rows.cutoffs, without=task.attribute)

    def counts(self, task: Task, rows: LabelTable, names_before: int) -> np.ndarray:
        context = self.task_context
        if names_before not in self._counts:
            self._counts[names_before] = Counts(
                context.store, names_before, context.windows.horizon
            )
        counts = self._counts[names_before]
        of_users = self._remembered(counts, counts.of_users, rows)
        if not isinstance(task, Convert) and not (isinstance(task, TimedTask) and task.item):
            return of_users
        history = context.people.history(rows.people, rows.cutoffs)
        return np.hstack(
            [of_users, counts.of_targets(history, rows.items, self.categories[rows.items])]
        )

    def vectors(self, source: Model | Embeddings, rows: LabelTable) -> np.ndarray:
        if isinstance(source, Embeddings):
            return source.of(rows)
        return self._remembered(source, lambda history: source.apply(history, self.device), rows)

    def context(self, task: Task, rows: LabelTable) -> np.ndarray:
        """For pairs, what is known of the item, which every set of features is given."""
        if not isinstance(task, Convert):
            return np.zeros((len(rows), 0), np.float32)
        context = np.zeros((len(rows), 3), np.float32)
        for cutoff in np.unique(rows.cutoffs):
            at = rows.cutoffs == cutoff
            record = task.record(int(cutoff))
            (began, converted), usual = (
                record[:, rows.items[at]],
                record[1].sum() / max(1, record[0].sum()),
            )
            context[at] = np.column_stack(
                [began, converted, (converted + 10 * usual) / (began + 10)]
            )
        categories = self.categories[rows.items]
        common = np.argsort(-np.bincount(self.categories)[1:], kind="stable")[:32] + 1
        return np.hstack([context, categories[:, None] == np.intersect1d(common, self.categories)])

    @cached_property
    def categories(self) -> np.ndarray:
        """Each item's category, as far as it was known at the study's cutoff."""
        store = self.task_context.store
        found = np.zeros(len(store.names("item")) + 1, np.int64)
        for rows in (
            HistoryWindow.before(store, self.task_context.cutoff).rows()
            if store.has("category")
            else ()
        ):
            items, categories = (store.column(label)[rows] for label in ("item", "category"))
            np.maximum.at(found, items, categories.astype(np.int64))
        found[0] = 0
        return found

    def forget(self) -> None:
        self._known.clear()

    def _remembered(
        self, maker: Hashable, make: Callable[[HistoryWindow], np.ndarray], rows: LabelTable
    ) -> np.ndarray:
        cutoffs, people = np.unique(rows.cutoffs), self.task_context.people
        if len(cutoffs) > 4:
            return make(people.history(rows.people, rows.cutoffs))
        parts, order = [], np.argsort(rows.cutoffs, kind="stable")
        for cutoff in cutoffs.tolist():
            wanted = rows.people[rows.cutoffs == cutoff]
            known, table = self._known.get((maker, cutoff), (wanted[:0], None))
            if len(new := np.setdiff1d(wanted, known)):
                made = make(people.history(new, cutoff))
                known, table = (
                    np.append(known, new),
                    made if table is None else np.vstack([table, made]),
                )
                self._known[maker, cutoff] = known, table
            assert table is not None
            sorter = np.argsort(known)
            parts.append(table[sorter[np.searchsorted(known, wanted, sorter=sorter)]])
        return np.vstack(parts)[np.argsort(order)]

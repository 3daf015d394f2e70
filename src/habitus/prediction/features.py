"""The blocks of features that heads are given: profile, counts and vectors."""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from habitus.history.window import Past
from habitus.model.trained import Model
from habitus.prediction.counts import Counts
from habitus.prediction.embeddings import Embeddings
from habitus.tasks.base import Convert, Rows, Task, TimedTask
from habitus.tasks.context import Study


class Features:
    """Remembers what it has computed at each cutoff, since tasks share most of their users."""

    def __init__(self, study: Study, device: str | None = None) -> None:
        self.study, self.device = study, device
        self._counts: dict[int, Counts] = {}
        self._known: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}

    def profile(self, task: Task, rows: Rows) -> np.ndarray:
        if not self.study.profile:
            return np.zeros((len(rows), 0), np.float32)
        return self.study.profile.features(rows.people, rows.cutoffs, without=task.attribute)

    def counts(self, task: Task, rows: Rows, names_before: int) -> np.ndarray:
        study = self.study
        if names_before not in self._counts:
            self._counts[names_before] = Counts(study.store, names_before, study.windows.horizon)
        counts = self._counts[names_before]
        of_users = self._remembered(counts, counts.of_users, rows)
        if not isinstance(task, Convert) and not (isinstance(task, TimedTask) and task.item):
            return of_users
        past = study.people.past(rows.people, rows.cutoffs)
        return np.hstack(
            [of_users, counts.of_targets(past, rows.items, self.categories[rows.items])]
        )

    def vectors(self, source: Model | Embeddings, rows: Rows) -> np.ndarray:
        if isinstance(source, Embeddings):
            return source.of(rows)
        return self._remembered(source, lambda past: source.apply(past, self.device), rows)

    def context(self, task: Task, rows: Rows) -> np.ndarray:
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
        store = self.study.store
        found = np.zeros(len(store.names("item")) + 1, np.int64)
        for rows in Past.before(store, self.study.cutoff).rows() if store.has("category") else ():
            items, categories = (store.column(label)[rows] for label in ("item", "category"))
            np.maximum.at(found, items, categories.astype(np.int64))
        found[0] = 0
        return found

    def forget(self) -> None:
        self._known.clear()

    def _remembered(
        self, maker: Hashable, make: Callable[[Past], np.ndarray], rows: Rows
    ) -> np.ndarray:
        cutoffs, people = np.unique(rows.cutoffs), self.study.people
        if len(cutoffs) > 4:
            return make(people.past(rows.people, rows.cutoffs))
        parts, order = [], np.argsort(rows.cutoffs, kind="stable")
        for cutoff in cutoffs.tolist():
            wanted = rows.people[rows.cutoffs == cutoff]
            known, table = self._known.get((maker, cutoff), (wanted[:0], None))
            if len(new := np.setdiff1d(wanted, known)):
                made = make(people.past(new, cutoff))
                known, table = (
                    np.append(known, new),
                    made if table is None else np.vstack([table, made]),
                )
                self._known[maker, cutoff] = known, table
            assert table is not None
            sorter = np.argsort(known)
            parts.append(table[sorter[np.searchsorted(known, wanted, sorter=sorter)]])
        return np.vstack(parts)[np.argsort(order)]

"""The named blocks of features that a head chooses from. `predictor_features.py` has more.

constant       a column of ones, so that no set of features is empty
rule           what the task's simple rule looks at
item           for pairs of user and item, what is known of the item
profile        the profile's columns, but for one that holds the task's answer
counts         hand-made counts of the user's events, and of the log's further columns
vectors:NAME   the vectors of the source with that name
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from habitus.history.window import HistoryWindow
from habitus.model.trained import Model
from habitus.prediction.features.counts import CountFeatures, commonest_names
from habitus.prediction.features.embeddings import EmbeddingTable
from habitus.prediction.features.events import Events
from habitus.prediction.features.further import Column, further_features, usable_columns
from habitus.prediction.features.named import Feature, Features, Topic
from habitus.prediction.features.profiles import profile_features
from habitus.ranges import starts_run
from habitus.tasks.base import LabelTable, Task
from habitus.tasks.context import TaskContext
from habitus.tasks.items import ItemTask

type Source = Model | EmbeddingTable  # of vectors
ROWS_AT_ONCE = 8192
COUNTED_LEVELS = 12  # of a further column, where no task chooses among them
MAX_CACHED_CUTOFFS = 12  # with more, rows have their own, and other tasks will not share them

UNNAMED = Topic("Other features", "")
LEARNED = Topic("Patterns that the model learned", "behaves like the users who {outcome}")


@dataclass(frozen=True)
class FeatureTable:
    """Some of a task's rows, with their features. Indexing it copies no features."""

    rows: LabelTable
    blocks: Mapping[str, Features]
    indices: np.ndarray  # of the rows, in each block

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "FeatureTable":
        return FeatureTable(self.rows[which], self.blocks, self.indices[which])

    def chunks(self) -> list[slice]:
        return [slice(first, first + ROWS_AT_ONCE) for first in range(0, len(self), ROWS_AT_ONCE)]

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """Those blocks side by side, joined with no second copy of them all."""
        blocks = [self.blocks[name].matrix for name in names]
        x = np.empty((len(self), sum(block.shape[1] for block in blocks)), np.float32)
        for some in self.chunks():
            np.concatenate([block[self.indices[some]] for block in blocks], axis=1, out=x[some])
        return x

    def names(self, blocks: Sequence[str]) -> list[Feature]:
        return [name for block in blocks for name in self.blocks[block].names]


class FeatureBuilder:
    """Keeps what it has computed at each cutoff, since tasks share most of their users."""

    has_ages = True  # or else a profile's dates are days since 1970

    def __init__(
        self, context: TaskContext, sources: Mapping[str, Source], device: str | None = None
    ) -> None:
        self.context, self.sources, self.device = context, sources, device
        self._counts: dict[int, CountFeatures] = {}
        self._columns: dict[int, list[Column]] = {}
        self._cache: dict[tuple[Hashable, int], tuple[np.ndarray, Features]] = {}
        self._expected = LabelTable.of(np.zeros(0, int), 0, np.zeros(0))

    def table(
        self, task: Task, rows: LabelTable, blocks: Iterable[str], train_cutoff: int | None = None
    ) -> FeatureTable:
        """The counts have a column for each of the names that were commonest before
        `train_cutoff`, which is by default the context's."""
        built = {
            name: self._block(name, task, rows, train_cutoff) for name in dict.fromkeys(blocks)
        }
        return FeatureTable(rows, built, np.arange(len(rows)))

    def vectors(self, source: str, rows: LabelTable) -> Features:
        if isinstance(model := self.sources[source], EmbeddingTable):
            return LEARNED(vector=model.of(rows))
        return self._cached(model, lambda h: LEARNED(vector=model.apply(h, self.device)), rows)

    def profile_levels(self) -> dict[str, list[str] | None]:
        return self.context.profile.levels(self.context.cutoff) if self.context.profile else {}

    def expect(self, rows: LabelTable) -> None:
        """Says which rows the next tasks will ask about between them. A block is then computed
        for them all at once, and not again for the few new users of each task."""
        self._expected = rows

    def clear_cache(self) -> None:
        self._cache.clear()

    def _forget(self, *keys: Hashable) -> None:
        self._cache = {entry: kept for entry, kept in self._cache.items() if entry[0] not in keys}

    def _block(self, name: str, task: Task, rows: LabelTable, train_cutoff: int | None) -> Features:
        match name.split(":", 1):
            case ["constant"]:
                return UNNAMED(constant=np.ones(len(rows)))
            case ["rule"]:
                return UNNAMED(rule=task.rule_features(rows))
            case ["item"]:
                return UNNAMED(item=task.item_features(rows))
            case ["profile"]:
                return self._profile(task, rows)
            case ["counts"]:
                return self._count(task, rows, train_cutoff or self.context.train_cutoff)
            case ["vectors", source]:
                return self.vectors(source, rows)
        raise KeyError(name)

    def _profile(self, task: Task, rows: LabelTable) -> Features:
        parts = [UNNAMED(none=np.zeros((len(rows), 0)))]
        wanted = {
            name: own for name, own in self.profile_levels().items() if name != task.attribute
        }
        if wanted:
            parts += profile_features(self.context.profile, wanted, rows, self.has_ages)
        return Features.join(parts)

    def _count(self, task: Task, rows: LabelTable, train_cutoff: int) -> Features:
        store, horizon = self.context.store, self.context.windows.horizon
        if train_cutoff not in self._counts:
            names = commonest_names(store, train_cutoff, horizon)
            self._counts[train_cutoff] = CountFeatures(store, names, horizon, store.has("value"))
            self._columns[train_cutoff] = [
                column.with_levels(range(min(len(column.levels), COUNTED_LEVELS)))
                for column in usable_columns(store, train_cutoff)
            ]
        counts = self._counts[train_cutoff]
        of_users = self._cached(counts, by_chunks(counts.of_users), rows)
        if columns := self._columns[train_cutoff]:
            of_users = Features.join([of_users, self._further(train_cutoff, columns, rows)])
        if isinstance(task, ItemTask) and task.target.kind != "item":
            own = Events.among(self._history(rows), task.events)
            return Features.join([of_users, counts.of_set(own)])
        if not (task.is_pairwise or task.item):
            return of_users
        parts, left = [], rows.items
        for events in Events.in_chunks(self._history(rows)):
            items, left = np.split(left, [events.size])
            parts.append(counts.of_targets(events, items, self.context.item_categories[items]))
        return Features.join([of_users, Features.stack(parts)])

    def _further(self, key: Hashable, columns: Sequence[Column], rows: LabelTable) -> Features:
        of_users = partial(further_features, columns, self.context.windows.horizon)
        return self._cached(key, by_chunks(of_users), rows)

    def _history(self, rows: LabelTable) -> HistoryWindow:
        return self.context.users.history(rows.users, rows.cutoffs)

    def _cached(
        self,
        key: Hashable,
        compute: Callable[[HistoryWindow], Features],
        rows: LabelTable,
        part: int = 0,
        parts: int = 1,
    ) -> Features:
        """One of so many equal `parts` of the columns."""
        return self._cached_for_rows(
            key, lambda new: compute(self._history(new)), rows, part, parts
        )

    def _cached_for_rows(
        self,
        key: Hashable,
        compute: Callable[[LabelTable], Features],
        rows: LabelTable,
        part: int = 0,
        parts: int = 1,
    ) -> Features:
        def wanted_part(table: Features) -> Features:
            width = len(table.names) // parts
            columns = slice(part * width, (part + 1) * width)
            return Features(table.matrix[:, columns], table.names[columns])

        cutoffs = np.unique(rows.cutoffs)
        if not 0 < len(cutoffs) <= MAX_CACHED_CUTOFFS:
            return wanted_part(compute(rows))
        matrix = None
        for cutoff in cutoffs.tolist():
            wanted = rows.users[at := rows.cutoffs == cutoff]
            known, table = self._cache.get((key, cutoff), (wanted[:0], None))
            if table is None or not np.isin(wanted, known).all():
                expected = self._expected.users[self._expected.cutoffs == cutoff]
                new = np.sort(np.append(wanted, expected))
                new = new[starts_run(new)]
                new = new if table is None else new[~np.isin(new, known)]
                made = compute(LabelTable.of(new, cutoff, np.zeros(len(new))))
                known = np.append(known, new)
                table = made if table is None else Features.stack([table, made])
                self._cache[key, cutoff] = known, table
            table = wanted_part(table)
            if matrix is None:
                matrix = np.empty((len(rows), len(table.names)), np.float32)
            sorter = np.argsort(known, kind="stable")  # which is quick on sorted runs
            matrix[at] = table.matrix[sorter[np.searchsorted(known, wanted, sorter=sorter)]]
        assert matrix is not None and table is not None
        return Features(matrix, table.names)


def by_chunks(compute: Callable[[Events], Features]) -> Callable[[HistoryWindow], Features]:
    return lambda history: Features.stack(map(compute, Events.in_chunks(history)))

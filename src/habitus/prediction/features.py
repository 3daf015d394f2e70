"""The named blocks of features that a `Predictor` chooses from.

constant       a column of ones, so that no set of features is empty
rule           what the task's simple rule looks at
item           for pairs of user and item, what is known of the item
profile        the profile's columns, but for one that holds the task's answer
counts         hand-made counts of the user's events
vectors:NAME   the vectors of the source with that name
forecast:NAME  that model's own log-odds for the task; zeros if it has none
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from habitus.history.batch import Batch
from habitus.history.window import HistoryWindow
from habitus.model.trained import Model
from habitus.prediction.counts import CountFeatures
from habitus.prediction.embeddings import EmbeddingTable
from habitus.prediction.forecasts import make_forecaster
from habitus.tasks.base import LabelTable, Task
from habitus.tasks.context import TaskContext

type Source = Model | EmbeddingTable  # of vectors
ROWS_AT_ONCE = 8192
MAX_CACHED_CUTOFFS = 4  # with more, rows have their own, and other tasks will not share them


@dataclass(frozen=True)
class FeatureTable:
    """Some of a task's rows, with their features. Indexing it copies no features."""

    rows: LabelTable
    blocks: Mapping[str, np.ndarray]
    indices: np.ndarray  # of the rows, in each block

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "FeatureTable":
        return FeatureTable(self.rows[which], self.blocks, self.indices[which])

    def chunks(self) -> list[slice]:
        return [slice(first, first + ROWS_AT_ONCE) for first in range(0, len(self), ROWS_AT_ONCE)]

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """Those blocks side by side, joined with no second copy of them all."""
        blocks = [self.blocks[name] for name in names]
        x = np.empty((len(self), sum(block.shape[1] for block in blocks)), np.float32)
        for some in self.chunks():
            np.concatenate([block[self.indices[some]] for block in blocks], axis=1, out=x[some])
        return x


class FeatureBuilder:
    """Keeps what it has computed at each cutoff, since tasks share most of their users."""

    def __init__(
        self, context: TaskContext, sources: Mapping[str, Source], device: str | None = None
    ) -> None:
        self.context, self.sources, self.device = context, sources, device
        self._counts: dict[int, CountFeatures] = {}
        self._forecasters: dict[tuple[Task, str], Callable[[Batch], Tensor] | None] = {}
        self._cache: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}

    def table(
        self, task: Task, rows: LabelTable, blocks: Iterable[str], train_cutoff: int | None = None
    ) -> FeatureTable:
        """The counts have a column for each of the names that were commonest before
        `train_cutoff`, which is by default the context's."""
        if train_cutoff is None:
            train_cutoff = self.context.train_cutoff
        built = {
            name: self._block(name, task, rows, train_cutoff) if len(rows) else np.zeros((0, 1))
            for name in dict.fromkeys(blocks)
        }
        return FeatureTable(rows, built, np.arange(len(rows)))

    def vectors(self, source: str, rows: LabelTable) -> np.ndarray:
        if isinstance(model := self.sources[source], EmbeddingTable):
            return model.of(rows)
        return self._cached(model, lambda history: model.apply(history, self.device), rows)

    def forecaster(self, task: Task, source: str) -> Callable[[Batch], Tensor] | None:
        if (task, source) not in self._forecasters:
            self._forecasters[task, source] = make_forecaster(self._model(source), task)
        return self._forecasters[task, source]

    def clear_cache(self) -> None:
        self._cache.clear()

    def _block(self, name: str, task: Task, rows: LabelTable, train_cutoff: int) -> np.ndarray:
        match name.split(":", 1):
            case ["constant"]:
                return np.ones((len(rows), 1), np.float32)
            case ["rule"]:
                return task.rule_features(rows)
            case ["item"]:
                return task.item_features(rows)
            case ["profile"]:
                if not self.context.profile:
                    return np.zeros((len(rows), 0), np.float32)
                return self.context.profile.features(rows.users, rows.cutoffs, task.attribute)
            case ["counts"]:
                return self._count(task, rows, train_cutoff)
            case ["vectors", source]:
                return self.vectors(source, rows)
            case ["forecast", source]:
                if not (forecaster := self.forecaster(task, source)):
                    return np.zeros((len(rows), 1), np.float32)
                return self._model(source).apply(self._history(rows), self.device, forecaster)
        raise KeyError(name)

    def _count(self, task: Task, rows: LabelTable, train_cutoff: int) -> np.ndarray:
        context = self.context
        if train_cutoff not in self._counts:
            horizon = context.windows.horizon
            self._counts[train_cutoff] = CountFeatures(context.store, train_cutoff, horizon)
        counts = self._counts[train_cutoff]
        of_users = self._cached(counts, counts.of_users, rows)
        if not (task.is_pairwise or task.item):
            return of_users
        categories = context.item_categories[rows.items]
        return np.hstack([of_users, counts.of_targets(self._history(rows), rows.items, categories)])

    def _model(self, source: str) -> Model:
        model = self.sources[source]
        assert isinstance(model, Model), "only a model forecasts"
        return model

    def _history(self, rows: LabelTable) -> HistoryWindow:
        return self.context.users.history(rows.users, rows.cutoffs)

    def _cached(
        self, key: Hashable, compute: Callable[[HistoryWindow], np.ndarray], rows: LabelTable
    ) -> np.ndarray:
        cutoffs = np.unique(rows.cutoffs)
        if len(cutoffs) > MAX_CACHED_CUTOFFS:
            return compute(self._history(rows))
        parts, order = [], np.argsort(rows.cutoffs, kind="stable")
        for cutoff in cutoffs.tolist():
            wanted = rows.users[rows.cutoffs == cutoff]
            known, table = self._cache.get((key, cutoff), (wanted[:0], None))
            if len(new := np.setdiff1d(wanted, known)):
                made = compute(self.context.users.history(new, cutoff))
                known = np.append(known, new)
                table = made if table is None else np.vstack([table, made])
                self._cache[key, cutoff] = known, table
            assert table is not None
            sorter = np.argsort(known)
            parts.append(table[sorter[np.searchsorted(known, wanted, sorter=sorter)]])
        return np.vstack(parts)[np.argsort(order)]

"""Builds ragged batches from the memory-mapped store, by array operations alone."""

import os
from collections.abc import Hashable, Iterable
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.schema import SCHEMA
from habitus.store.parts import CHUNK_ROWS


class EventIndex:
    """The events of a `HistoryWindow`, indexed by source (or another field), as vocabulary codes.

    Only rows of that window are in the index, so no batch can hold anything later. A source that
    the vocabulary lacks is left out.
    """

    def __init__(
        self, history: HistoryWindow, vocabulary: Vocabulary, field: str = "source"
    ) -> None:
        self.history, self.store, self._vocabulary, self._field = (
            history,
            history.store,
            vocabulary,
            field,
        )
        vocabulary.check_further(self.store)
        self.indexes: dict[Hashable, Any] = {}  # further ones, that views have built
        self._translations = {
            field: vocabulary.translation(self.store, field) for field in SCHEMA.categorical
        }
        self._bases = np.arange(vocabulary.size(field)) * len(self.store)
        self.knows_every_source = bool(self._translations["source"][self.store.source_codes].all())

    def by(self, field: str) -> "EventIndex":
        """The same events, indexed by another field."""
        if field != self._field and field not in self.indexes:
            self.indexes[field] = EventIndex(self.history, self._vocabulary, field)
        return self.indexes.get(field, self)

    def search(self, rows: np.ndarray) -> np.ndarray:
        """[B, S]: where each source's part of the index reaches each of B rows."""
        return self.search_in(slice(None), rows[:, None])

    def search_in(self, sources: np.ndarray | slice, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._index, self._bases[sources] + rows)

    def rows(self, indices: np.ndarray) -> np.ndarray:
        return self._index[indices] % len(self.store)

    def codes(self, rows: np.ndarray) -> dict[str, Tensor]:
        codes = {field: self.codes_of(field, rows) for field in SCHEMA.categorical}
        for column in self._vocabulary.further:
            codes[column.field.name] = column.codes(self.store, rows)
        return {field: torch.from_numpy(each) for field, each in codes.items()}

    def gather(self, history: HistoryWindow, rows: np.ndarray, lengths: np.ndarray) -> Batch:
        """The batch of `rows`, which are [B, K] `lengths` sequences laid end to end."""
        offsets = torch.from_numpy(np.append(0, np.cumsum(lengths)))
        ages = (np.repeat(history.cutoffs, lengths.sum(axis=1)) - self.store.time[rows]) / DAY
        return Batch(offsets, lengths.shape[1], self.codes(rows), torch.from_numpy(ages).float())

    def codes_of(self, field: str, rows: np.ndarray) -> np.ndarray:
        return self._translations[field].take(self.store.column(field)[rows])

    def _groups_of(self, rows: np.ndarray) -> np.ndarray:
        codes = self.codes_of(self._field, rows)
        return codes if self.knows_every_source else codes * (self.codes_of("source", rows) > 0)

    @cached_property
    def _index(self) -> np.ndarray:
        """Sorted `source * len(store) + row`, kept on disk so that memory does not grow."""
        history = self.history
        counts = np.zeros(len(self._bases) + 1, np.int64)
        for rows in history.rows():
            counts += np.bincount(self._groups_of(rows), minlength=len(counts))
        counts[0] = 0
        filled = np.cumsum(counts) - counts
        with TemporaryFile() as file:
            for rows in history.rows():
                sources = self._groups_of(rows)
                for code, base in enumerate(self._bases, start=1):
                    keys = rows[sources == code] + base
                    file.seek(filled[code] * keys.itemsize)
                    file.write(keys.data)
                    filled[code] += len(keys)
            return map_rows(file)


def kept(parts: Iterable[np.ndarray], count: int) -> np.ndarray:
    """Joins `count` int32 numbers: on disk if they are many, so that memory does not grow."""
    if count <= CHUNK_ROWS:
        return np.concatenate(list(parts))
    with TemporaryFile() as file:
        for part in parts:
            file.write(part.data)
        return map_rows(file, np.int32)


def map_rows(file: IO[bytes], dtype: type[np.integer] = np.int64) -> np.ndarray:
    """The numbers written to a file. They can still be read once it is closed."""
    if not file.seek(0, os.SEEK_END):
        return np.zeros(0, dtype)
    return np.asarray(np.memmap(file, dtype, mode="r"))

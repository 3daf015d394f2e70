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

    Only rows of that past are in the index, so no batch can hold anything later. A source that
    the vocabulary lacks has no timeline.
    """

    def __init__(
        self, history: HistoryWindow, vocabulary: Vocabulary, label: str = "source"
    ) -> None:
        self.history, self.store, self._vocabulary, self._label = (
            history,
            history.store,
            vocabulary,
            label,
        )
        self.indexes: dict[Hashable, Any] = {}  # further ones, that views have built
        self._translations = {
            label: vocabulary.translation(self.store, label) for label in SCHEMA.categorical
        }
        self._bases = np.arange(vocabulary.size(label)) * len(self.store)
        self.knows_every_source = bool(self._translations["source"][self.store.source_codes].all())

    def by(self, label: str) -> "EventIndex":
        """The same events, with a timeline for each name of another label."""
        if label != self._label and label not in self.indexes:
            self.indexes[label] = EventIndex(self.history, self._vocabulary, label)
        return self.indexes.get(label, self)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """[B, S]: where each source's timeline reaches each of B rows."""
        return self.places_in(slice(None), rows[:, None])

    def places_in(self, sources: np.ndarray | slice, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._index, self._bases[sources] + rows)

    def rows(self, places: np.ndarray) -> np.ndarray:
        return self._index[places] % len(self.store)

    def codes(self, rows: np.ndarray) -> dict[str, Tensor]:
        return {label: torch.from_numpy(self.codes_of(label, rows)) for label in SCHEMA.categorical}

    def gather(self, history: HistoryWindow, rows: np.ndarray, lengths: np.ndarray) -> Batch:
        """The batch of `rows`, which are [B, K] `lengths` sequences laid end to end."""
        offsets = torch.from_numpy(np.append(0, np.cumsum(lengths)))
        ages = (np.repeat(history.cutoffs, lengths.sum(axis=1)) - self.store.time[rows]) / DAY
        return Batch(offsets, lengths.shape[1], self.codes(rows), torch.from_numpy(ages).float())

    def codes_of(self, label: str, rows: np.ndarray) -> np.ndarray:
        return self._translations[label][self.store.column(label)[rows]]

    def _timelines_of(self, rows: np.ndarray) -> np.ndarray:
        codes = self.codes_of(self._label, rows)
        return codes if self.knows_every_source else codes * (self.codes_of("source", rows) > 0)

    @cached_property
    def _index(self) -> np.ndarray:
        """Sorted `source * len(store) + row`, kept on disk so that memory does not grow."""
        history = self.history
        counts = np.zeros(len(self._bases) + 1, np.int64)
        for rows in history.rows():
            counts += np.bincount(self._timelines_of(rows), minlength=len(counts))
        counts[0] = 0
        filled = np.cumsum(counts) - counts
        with TemporaryFile() as file:
            for rows in history.rows():
                sources = self._timelines_of(rows)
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

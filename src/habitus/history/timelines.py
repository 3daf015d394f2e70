"""Builds ragged batches from the memory-mapped store, by array operations alone."""

from tempfile import TemporaryFile

import numpy as np
import torch
from torch import Tensor

from habitus.events.store import LABELS
from habitus.history.batch import Batch, View
from habitus.history.past import Past, expand_ranges
from habitus.history.vocabulary import Vocabulary


class Timelines:
    """The events of a `Past`, indexed by source and put in a vocabulary's codes.

    Only rows of that past are in the index, so no batch can hold anything later. A source that
    the vocabulary lacks has no timeline.
    """

    def __init__(self, past: Past, vocabulary: Vocabulary) -> None:
        self.store = past.store
        self._columns = {label: self.store.column(label) for label in LABELS}
        self._translations = {label: vocabulary.translation(self.store, label) for label in LABELS}
        self._bases = np.arange(len(vocabulary.sources)) * len(self.store)
        self._index = self._build_index(past)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """[B, S]: where each source's timeline reaches each of B rows."""
        return self.places_in(slice(None), rows[:, None])

    def places_in(self, sources: np.ndarray | slice, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._index, self._bases[sources] + rows)

    def rows(self, places: np.ndarray) -> np.ndarray:
        return self._index[places] % len(self.store)

    def codes(self, rows: np.ndarray) -> dict[str, Tensor]:
        return {label: torch.from_numpy(self._codes(label, rows)) for label in LABELS}

    def batch(self, past: Past, view: View) -> Batch:
        stops = self.places(past.stops)
        lengths = np.minimum(stops - self.places(past.starts), view.length)
        rows = self.rows(expand_ranges((stops - lengths).ravel(), lengths.ravel()))
        if not view.by_source:
            totals = lengths.sum(axis=1)
            by_time = rows[np.lexsort((rows, np.repeat(np.arange(len(past)), totals)))]
            newest = np.minimum(totals, view.length)
            rows = by_time[expand_ranges(np.cumsum(totals) - newest, newest)]
            lengths = newest[:, None]
        offsets = torch.from_numpy(np.append(0, np.cumsum(lengths)))
        return Batch(offsets, lengths.shape[1], self.codes(rows))

    def _codes(self, label: str, rows: np.ndarray) -> np.ndarray:
        return self._translations[label][self._columns[label][rows]]

    def _build_index(self, past: Past) -> np.ndarray:
        """Sorted `source * len(store) + row`, kept on disk so that memory does not grow."""
        counts = np.zeros(len(self._bases) + 1, np.int64)
        for rows in past.rows():
            counts += np.bincount(self._codes("source", rows), minlength=len(counts))
        counts[0] = 0
        if not counts.any():
            return np.zeros(0, np.int64)
        filled = np.cumsum(counts) - counts
        with TemporaryFile() as file:
            for rows in past.rows():
                sources = self._codes("source", rows)
                for code, base in enumerate(self._bases, start=1):
                    keys = rows[sources == code] + base
                    file.seek(filled[code] * keys.itemsize)
                    file.write(keys.data)
                    filled[code] += len(keys)
            file.flush()
            return np.asarray(np.memmap(file, np.int64, mode="r"))

"""The store: a log as memory-mapped columns, sorted by user and time."""

import unicodedata
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from habitus.instants import format_instant
from habitus.outputs import PathLike
from habitus.staging import temporary_folder
from habitus.store.merging import merge
from habitus.store.parts import APPENDED, CHUNK_ROWS, STORE_FORMAT, Part
from habitus.store.spans import Span

SNAPSHOT_ACTION = "snapshot"


class Store:
    """User `u` owns rows `offsets[u]` to `offsets[u + 1]` of every column.

    A label column holds codes: 0 where the label is missing, else 1 + its place in `names(label)`.
    Appended parts are merged, in a temporary folder, when the events are first needed.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        first = Part.open(self.folder)
        later = range(first.manifest.get("appended", 0))
        self.parts = [first, *(Part.open(self.folder / APPENDED / str(n)) for n in later)]
        self.last_append: dict[str, int] | None = None  # set by `ingest`, on the store it returns

    @classmethod
    def of_part(cls, part: Part) -> Self:
        """One that is only in memory."""
        store = cls.__new__(cls)
        store.folder, store.parts, store.last_append = Path(), [part], None
        return store

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """A copy, as for another process, opens the folder again."""
        return Store, (self.folder.absolute(),)

    def __repr__(self) -> str:
        return f"<Store {self.folder}: {len(self):,} events>"

    @cached_property
    def _whole(self) -> Part:
        if len(self.parts) == 1:
            return self.parts[0].verify()
        # Its files stay readable through their maps once the folder is gone.
        with temporary_folder() as scratch:
            with STORE_FORMAT.write(scratch / "store") as (folder, manifest):
                manifest |= merge(self.parts, folder, is_lasting=False)
            return Part.open(scratch / "store", is_verified=True)

    @cached_property
    def derived(self) -> WeakKeyDictionary[Any, Any]:
        """What others have worked out from it, kept for as long as both last."""
        return WeakKeyDictionary()

    @property
    def offsets(self) -> np.ndarray:
        return self._whole.arrays["offsets"]

    @property
    def time(self) -> np.ndarray:
        return self._whole.arrays["time"]

    @property
    def first_time(self) -> int:
        return min(part.manifest["first_time"] for part in self.parts)

    @property
    def last_time(self) -> int:
        return max(part.manifest["last_time"] for part in self.parts)

    @property
    def reading(self) -> dict[str, Any]:
        """How the log's files were read."""
        return self._whole.manifest["reading"]

    @property
    def users(self) -> pa.Table:
        """`user`, in the type that it was given in, and `key`, the same id as text."""
        return self._whole.tables["users"]

    @cached_property
    def source_codes(self) -> np.ndarray:
        """Those that occur, with 0 if some event names no source."""
        events = self._whole.tables["source"]["events"].to_pylist() if self.has("source") else []
        return np.arange(int(sum(events) == len(self)), len(events) + 1)

    def has(self, column: str) -> bool:
        return column in self._whole.arrays

    def column(self, name: str) -> np.ndarray:
        return self._whole.column(name)

    def names(self, label: str) -> pa.Array:
        return self._whole.names(label)

    def code(self, label: str, name: str) -> int:
        """0 if the log has no such name."""
        return 1 + self.names(label).index(unicodedata.normalize("NFC", name)).as_py()

    def rows_with(self, label: str, codes: list[int]) -> np.ndarray:
        column = self.column(label)
        return np.concatenate([
            first + np.flatnonzero(np.isin(column[first : first + CHUNK_ROWS], codes))
            for first in range(0, len(self), CHUNK_ROWS)
        ])  # fmt: skip

    def users_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, rows, "right") - 1

    def accounting(self) -> dict[str, int]:
        """What became of the rows that were read."""
        names = ("rows_read", "rows_skipped", "rows_in_overlaps", "duplicates")
        return {n: self.reading.get(n, 0) for n in names} | {"strays": Span.of(self).strays}

    def summary(self) -> dict[str, Any]:
        lengths = np.quantile(np.diff(self.offsets), [0, 0.5, 1], method="lower")
        span = Span.of(self)
        named = {
            label: sum(self._whole.tables[label]["events"].to_numpy())
            for label in ("item", "category")
            if self.has(label)
        }
        return {
            "kind": "store",
            "events": len(self),
            "users": len(self.offsets) - 1,
            "first_time": format_instant(self.first_time),
            "last_time": format_instant(self.last_time),
            "body": [format_instant(span.first), format_instant(span.last)],
            "gaps": [f"{format_instant(a)}/{format_instant(b)}" for a, b in span.gaps],
            "events_per_user": dict(zip(("min", "median", "max"), lengths.tolist(), strict=True)),
            "sources": self._events_by("source"),
            "actions": self._events_by("action"),
            "items": len(self.names("item")),
            "categories": len(self.names("category")),
            "events_without": {label: len(self) - int(count) for label, count in named.items()},
            **self.accounting(),
            **self.reading,
        }

    def _events_by(self, label: str) -> dict[str, int]:
        rows = self._whole.tables[label].to_pylist() if self.has(label) else []
        return {row["name"]: row["events"] for row in rows}

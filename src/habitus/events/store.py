"""The store: a log as memory-mapped columns, sorted by user and time."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from habitus.events.instants import format_instant
from habitus.outputs import FolderFormat, PathLike

STORE_FORMAT = FolderFormat("store", version=1)
# The columns that hold names. In this order, and then by value, they sort events of equal time.
LABELS = ("source", "action", "item", "category")
SNAPSHOT_ACTION = "snapshot"
CHUNK_ROWS = 1 << 20


class Store:
    """User `u` owns rows `offsets[u]` to `offsets[u + 1]` of every column.

    A label column holds codes: 0 where the label is missing, else 1 + its place in `names(label)`.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.manifest = STORE_FORMAT.read(self.folder)
        self._mapped: dict[str, np.ndarray] = {}
        self.offsets = self._map("offsets")
        self.time = self._map("time")

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        return f"<Store {self.folder}: {len(self):,} events of {len(self.offsets) - 1:,} users>"

    @property
    def first_time(self) -> int:
        return self.manifest["first_time"]

    @property
    def last_time(self) -> int:
        return self.manifest["last_time"]

    @cached_property
    def users(self) -> pa.Table:
        """`user`, in the type that it was given in, and `key`, the same id as text."""
        return self._table("users")

    def has(self, column: str) -> bool:
        return f"{column}.npy" in self.manifest["files"]

    def column(self, name: str) -> np.ndarray:
        """A column of the log. One that the log lacks is missing in every row."""
        if self.has(name):
            return self._map(name)
        return np.broadcast_to(np.float32("nan") if name == "value" else np.uint8(0), len(self))

    def names(self, label: str) -> pa.Array:
        if not self.has(label):
            return pa.array([], pa.string())
        return self._table(label)["name"].combine_chunks()

    def summary(self) -> dict[str, Any]:
        lengths = np.quantile(np.diff(self.offsets), [0, 0.5, 1], method="lower")
        return {
            "kind": "store",
            "events": len(self),
            "users": len(self.offsets) - 1,
            "first_time": format_instant(self.first_time),
            "last_time": format_instant(self.last_time),
            "events_per_user": dict(zip(("min", "median", "max"), lengths.tolist(), strict=True)),
            "sources": self._events_by("source"),
            "actions": self._events_by("action"),
            "items": len(self.names("item")),
            "categories": len(self.names("category")),
            **self.manifest["reading"],
        }

    def _events_by(self, label: str) -> dict[str, int]:
        rows = self._table(label).to_pylist() if self.has(label) else []
        return {row["name"]: row["events"] for row in rows}

    def _map(self, name: str) -> np.ndarray:
        if name not in self._mapped:
            self._mapped[name] = np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))
        return self._mapped[name]

    def _table(self, name: str) -> pa.Table:
        return pa.ipc.open_file(pa.memory_map(str(self.folder / f"{name}.arrow"))).read_all()

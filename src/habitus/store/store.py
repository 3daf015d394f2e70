"""The store: a log as memory-mapped columns, sorted by user and time."""

import unicodedata
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from habitus.instants import DAY, format_instant
from habitus.outputs import PathLike
from habitus.schema import NO_TIME, SCHEMA, Field, Schema
from habitus.staging import temporary_folder
from habitus.store.merging import merge
from habitus.store.parts import APPENDED, CHUNK_ROWS, STORE_FORMAT, Part, joint_schema
from habitus.store.spans import Span, measure_span
from habitus.store.summaries import AppendSummary, RowCounts, StoreSummary

SNAPSHOT_ACTION = "snapshot"


class Store:
    """A log that `ingest` has sorted by user and time, and that is read without being loaded.

    User `u` has rows `offsets[u]` to `offsets[u + 1]` of every column, and `len(store)` counts the
    rows. Appended parts are merged, in a temporary folder, when the events are first needed.

    Args:
        folder: The output of `ingest`.

    Example:
        >>> import habitus
        >>> _ = habitus.ingest(habitus.simulate(50, days=14).events, "store")
        >>> store = habitus.Store("store")
        >>> store.summary()["users"]
        50
        >>> store.names("source").to_pylist()
        ['appstore', 'gameapps', 'gamecenter']
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.parts  # noqa: B018  (opened now, in case the folder is replaced)
        self.last_append: AppendSummary | None = None  # set by `ingest`, on the store it returns

    @classmethod
    def of_part(cls, part: Part) -> Self:
        """One that is only in memory."""
        store = cls.__new__(cls)
        store.folder, store.parts, store.last_append = Path(), [part], None
        return store

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __reduce__(self) -> tuple[type, tuple[Path], dict[str, Schema]]:
        """A copy, as for another process, opens the folder again."""
        return Store, (self.folder.absolute(),), {"schema": self.schema}

    def __repr__(self) -> str:
        return f"<Store {self.folder}: {len(self):,} events>"

    def close(self) -> None:
        """Lets go of the files, as Windows needs before it replaces them. A use opens them anew."""
        for name in vars(self).keys() - {"folder", "last_append"}:
            delattr(self, name)

    @cached_property
    def parts(self) -> list[Part]:
        first = Part.open(self.folder)
        later = range(first.manifest.get("appended", 0))
        return [first, *(Part.open(self.folder / APPENDED / str(n)) for n in later)]

    @cached_property
    def _merged(self) -> Part:
        if len(self.parts) == 1:
            return self.parts[0].verify()
        # Its files stay readable through their maps once the folder is gone.
        with temporary_folder() as scratch:
            with STORE_FORMAT.write(scratch / "store") as (folder, manifest):
                manifest |= merge(self.parts, folder, is_lasting=False)
            return Part.open(scratch / "store", is_verified=True)

    @cached_property
    def schema(self) -> Schema:
        """The usual fields, whether the log has them or not, and its further ones."""
        return joint_schema(self.parts)

    def with_further(self, fields: Iterable[Field]) -> Self:
        """The same events, with only these further fields."""
        other = type(self).__new__(type(self))
        vars(other).update(vars(self), schema=SCHEMA.with_further(fields))
        return other

    @cached_property
    def derived(self) -> WeakKeyDictionary[Any, Any]:
        """A cache of what others work out from it. An entry lasts as long as its key."""
        return WeakKeyDictionary()

    @property
    def offsets(self) -> np.ndarray:
        """Each user's first row, and then the count of rows."""
        return self._merged.arrays["offsets"]

    @property
    def time(self) -> np.ndarray:
        """Each event's microseconds since 1970, in UTC."""
        return self._merged.arrays["time"]

    @property
    def first_time(self) -> int:
        return min(part.manifest["first_time"] for part in self.parts)

    @property
    def last_time(self) -> int:
        return max(part.manifest["last_time"] for part in self.parts)

    @property
    def reading(self) -> dict[str, Any]:
        """How the log's files were read."""
        return self._merged.manifest["reading"]

    @property
    def users(self) -> pa.Table:
        """`user`, in the type that it was given in, and `key`, the same id as text."""
        return self._merged.tables["users"]

    @cached_property
    def source_codes(self) -> np.ndarray:
        """Those that occur, with 0 if some event names no source."""
        is_always_named = self._merged.events_with("source") == len(self)
        return np.arange(int(is_always_named), len(self.names("source")) + 1)

    def has(self, column: str) -> bool:
        """Whether the log had this column."""
        return column in self._merged.arrays and column in self.schema

    def column(self, name: str) -> np.ndarray:
        """Each event's number, or NaN; its microseconds; or its code: 1 + the name's index in
        `names`, or 0."""
        return self._merged.column(self.schema[name])

    def numbers(self, field: Field, rows: np.ndarray) -> np.ndarray:
        """Of a further field of numbers; or of dates, as the days from each to its event. NaN is
        missing, as all are if the log lacks the field."""
        cells = self._merged.column(field)[rows]
        if field.type == "number":
            return cells
        days = (self.time[rows] - cells.astype(float)) / DAY
        return np.where(cells == NO_TIME, np.nan, days).astype(np.float32)

    def names(self, field: str) -> pa.Array:
        """The different values of a categorical field, in order."""
        return self._merged.names(field)

    def events_by_code(self, field: str) -> np.ndarray:
        """How many events have each code of a categorical field, from 0."""
        named = self._merged.tables[field]["events"].to_numpy() if self.has(field) else []
        return np.append(len(self) - np.sum(named), named).astype(np.int64)

    def code(self, field: str, name: str) -> int:
        """A name's code in `column(field)`, or 0 if the log has no such name."""
        if not (code := self._codes.get((field, name), 0)):
            code = 1 + self.names(field).index(unicodedata.normalize("NFC", name)).as_py()
        if code:
            self._codes[field, name] = code
        return code

    @cached_property
    def _codes(self) -> dict[tuple[str, str], int]:
        """Those found so far, since each search reads all the names."""
        return {}

    def rows_with(self, field: str, codes: list[int]) -> np.ndarray:
        """The rows that have one of these codes."""
        column = self.column(field)
        return np.concatenate([
            first + np.flatnonzero(np.isin(column[first : first + CHUNK_ROWS], codes, kind="sort"))
            for first in range(0, len(self), CHUNK_ROWS)
        ])  # fmt: skip

    def users_of(self, rows: np.ndarray) -> np.ndarray:
        """Each row's user, as an index into `users`."""
        return np.searchsorted(self.offsets, rows, "right") - 1

    def span(self, cutoff: int | None = None) -> Span:
        """When the log was running, judged by the events before a cutoff. There must be some."""
        if cutoff == self.last_time + 1 and self.span().last == self.last_time:
            return self.span()  # the default cutoff, with no silence before it
        known = self.derived.setdefault(Span, {})
        if cutoff not in known:
            known[cutoff] = measure_span(self.time, self.offsets, cutoff, self.last_time + 1)
        return known[cutoff]

    def accounting(self) -> RowCounts:
        """What became of the rows that were read."""
        return {
            "rows_read": self.reading["rows_read"],
            "rows_skipped": self.reading["rows_skipped"],
            "rows_in_overlaps": self.reading.get("rows_in_overlaps", 0),  # version 1 lacks it
            "duplicates": self.reading["duplicates"],
            "strays": self.span().strays,
        }

    def summary(self) -> StoreSummary:
        """Counts of events, users and names, the log's dates, and how its files were read."""
        lengths = np.quantile(np.diff(self.offsets), [0, 0.5, 1], method="lower")
        span = self.span()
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
            "events_without": {
                field: len(self) - self._merged.events_with(field)
                for field in ("item", "category")
                if self.has(field)
            },
            **self.accounting(),
            "columns": self.reading["columns"],
            "further_columns": {field.title: field.role for field in self.schema.further},
            "unused_columns": self.reading["unused_columns"],
        }

    def _events_by(self, field: str) -> dict[str, int]:
        rows = self._merged.tables[field].to_pylist() if self.has(field) else []
        return {row["name"]: row["events"] for row in rows}

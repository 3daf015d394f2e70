"""The one place that knows what "before the cutoff" means."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from habitus.errors import HabitusError
from habitus.instants import Instant, format_instant, parse_instant
from habitus.progress import console
from habitus.ranges import expand_ranges, first_row_from, in_chunks
from habitus.schema import SCHEMA, Field
from habitus.store.parts import CHUNK_ROWS
from habitus.store.store import Store

END = "end"


def resolve_cutoff(store: Store, instant: Instant | None) -> int:
    """The cutoff in microseconds: by default, and for "end", just after the log's body."""
    if instant is None or (isinstance(instant, str) and instant == END):
        if (last := store.span().last) < store.last_time and resolve_cutoff not in store.derived:
            store.derived[resolve_cutoff] = True  # so that it is said once
            console.print(
                f"The log's body ends at {format_instant(last)}. The stray events from then to "
                f"{format_instant(store.last_time)} are left out, unless a later cutoff is given."
            )
        return last + 1
    cutoff = parse_instant(instant)
    if cutoff <= store.first_time:
        raise HabitusError(
            f"No event is before the cutoff {format_instant(cutoff)}: the log runs from "
            f"{format_instant(store.first_time)} to {format_instant(store.last_time)}."
        )
    return cutoff


@dataclass(frozen=True)
class HistoryWindow:
    """For each of a list of users, the rows from `starts` to `stops`: those before the cutoff."""

    store: Store
    starts: np.ndarray
    stops: np.ndarray
    cutoffs: np.ndarray

    @classmethod
    def before(
        cls, store: Store, cutoffs: np.ndarray | int, users: np.ndarray | None = None
    ) -> "HistoryWindow":
        """`users` are indices in the store, or -1 for one who is not in it; by default, all."""
        if users is None:
            users = np.arange(len(store.offsets) - 1)
        starts, ends = store.offsets[np.maximum(users, 0)], store.offsets[users + 1]
        stops = first_row_from(store.time, starts, ends, cutoffs)
        return cls(store, starts, stops, np.broadcast_to(cutoffs, len(users)))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: np.ndarray | slice) -> "HistoryWindow":
        return HistoryWindow(self.store, self.starts[which], self.stops[which], self.cutoffs[which])

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    def until(self, cutoffs: np.ndarray) -> "HistoryWindow":
        """Moves each cutoff back to an earlier one."""
        stops = first_row_from(self.store.time, self.starts, self.stops, cutoffs)
        return replace(self, stops=stops, cutoffs=np.minimum(cutoffs, self.cutoffs))

    def since(self, times: np.ndarray) -> "HistoryWindow":
        """Leaves out what is before each of `times`."""
        return replace(self, starts=first_row_from(self.store.time, self.starts, self.stops, times))

    def count(self, rows: np.ndarray) -> np.ndarray:
        """How many of some sorted rows each entry has."""
        return np.searchsorted(rows, self.stops) - np.searchsorted(rows, self.starts)

    def among(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's among some sorted rows, and the entry that each is of."""
        firsts, counts = np.searchsorted(rows, self.starts), self.count(rows)
        return rows[expand_ranges(firsts, counts)], np.arange(len(self)).repeat(counts)

    def sample_rows(self, limit: int = 1 << 16) -> np.ndarray:
        """Rows spread evenly over the entries' histories, from the first to the last."""
        ends = np.cumsum(self.lengths)
        indices = np.linspace(0, ends[-1] - 1, min(limit, ends[-1])).round().astype(np.int64)
        entries = np.searchsorted(ends, indices, "right")
        return self.stops[entries] - (ends[entries] - indices)

    def fingerprint(self, further: Sequence[Field] = ()) -> str:
        """Changes with any of these events, and with no other. Of their further columns, it reads
        only those given."""
        schema = SCHEMA.with_further(further)
        dates = [field.name for field in further if field.type == "time"]
        store, digest = self.store, hashlib.sha256(self.lengths[self.lengths > 0].tobytes())
        # By names and not codes, which later events can shift.
        names = {
            field: np.array(
                [0, *(zlib.crc32(n.encode()) for n in store.names(field).to_pylist())], np.uint32
            )
            for field in schema.categorical
        }
        for rows in self.rows():
            digest.update(store.time[rows].data)
            for field in (*schema.numeric, *dates):
                digest.update(store.column(field)[rows].data)
            for field, checksums in names.items():
                digest.update(checksums[store.column(field)[rows]].data)
        return digest.hexdigest()

    def chunks(self) -> Iterator[tuple["HistoryWindow", np.ndarray, np.ndarray]]:
        """Some entries at a time: their window, their rows, and the entry that each row is of."""
        # An entry costs as much as some events, for what is worked out about it. Many arrays are
        # made from each chunk, and small ones stay in the CPU's cache.
        for some in (self[part] for part in in_chunks(self.lengths + 32, CHUNK_ROWS // 4)):
            rows = expand_ranges(some.starts, some.lengths)
            yield some, rows, np.repeat(np.arange(len(some)), some.lengths)

    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """The first row and the count of each user's rows that are in some entry's window."""
        if (np.diff(self.starts) > 0).all():
            return self.starts, self.lengths
        starts, entry = np.unique(self.starts, return_inverse=True)
        lengths = np.zeros_like(starts)
        np.maximum.at(lengths, entry, self.lengths)
        return starts, lengths

    def rows(self) -> Iterator[np.ndarray]:
        """Every row in some entry's window, once and in order, some whole users at a time."""
        starts, lengths = self.ranges()
        return (
            expand_ranges(starts[some], lengths[some]) for some in in_chunks(lengths, CHUNK_ROWS)
        )

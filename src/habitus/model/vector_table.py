"""The table of the wanted users' vectors, made a part at a time."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow, resolve_cutoff
from habitus.instants import Instant, format_instant, parse_instant
from habitus.io.logs import ReadOptions, Users
from habitus.model.vectors import UserEncoder, refuse_later_model
from habitus.outputs import LAST_TRAINED_ON, encode_metadata
from habitus.progress import console, progress_bar
from habitus.store.parts import MapFunction
from habitus.store.store import Store

MIN_TO_JUDGE = 20  # wanted users, of whom none is in the log
INSTANT = pa.timestamp("us", "UTC")


class VectorTable:
    """Making one checks the model against the log; `tables` then computes the vectors."""

    def __init__(
        self,
        model: UserEncoder,
        store: Store,
        at: Instant | None,
        users: Users | None,
        wide: bool,
        options: ReadOptions,
        allow_later_model: bool = False,
    ) -> None:
        self.model, self.wide = model, wide
        self._started = time.perf_counter()
        self.ids, _, self.history, self.cutoffs, _ = select_users(store, at, users, options)
        self.coverage = model.check_matches(self.history)
        self.model_saw_later_events = model.saw(int(np.min(self.cutoffs)))
        self._is_marked = allow_later_model and self.model_saw_later_events
        if not allow_later_model:
            refuse_later_model(model, store, self.cutoffs, at)
        if at is not None and isinstance(self.cutoffs, int):
            for gap in store.span(self.cutoffs).gaps[-1:]:
                if gap.stop == self.cutoffs:
                    console.print(f"Every vector shows {gap}, in which the log is all but silent.")
        at = format_instant(self.cutoffs) if isinstance(self.cutoffs, int) else "per row"
        self.metadata: dict[str, Any] = {"model": model.id, "method": model.method.name, "at": at}
        self.metadata[LAST_TRAINED_ON] = model.training["last_event"]
        self.metadata |= {"saw_labels": True} if model.training.get("saw_labels") else {}
        self.schema = self._table(0, np.zeros((0, model.method.width), np.float32)).schema

    def tables(self, device: str | None, map_function: MapFunction = map) -> Iterator[pa.Table]:
        """Each part is indexed and embedded on its own, here or wherever `map_function` runs it."""
        size = self.model.users_per_table
        firsts = range(0, len(self.history), size)
        parts = [self.history[first : first + size] for first in firsts]
        with progress_bar() as bar:
            task = bar.add_task("Embedding", total=len(self.history))
            embedded = map_function(partial(self.model.apply, device=device), parts)
            for first, vectors in zip(firsts, embedded, strict=True):
                bar.advance(task, len(vectors))
                yield self._table(first, vectors)

    def _table(self, first: int, vectors: np.ndarray) -> pa.Table:
        (count, width), ids = vectors.shape, self.ids.slice(first, len(vectors))
        columns = dict(zip(ids.column_names, ids.columns, strict=True))
        if self.wide:
            columns |= zip(wide_names(width), vectors.T, strict=True)
        else:
            columns["embedding"] = pa.FixedSizeListArray.from_arrays(vectors.ravel(), width)
        cutoffs = np.array(self.history.cutoffs[first : first + count])
        columns["event_timestamp"] = pa.array(cutoffs, INSTANT)
        if self._is_marked:  # as a column, it goes wherever the vectors are copied
            last = pa.scalar(parse_instant(self.metadata[LAST_TRAINED_ON]), INSTANT)
            columns[LAST_TRAINED_ON] = pa.repeat(last, count)
        return pa.table(columns, metadata=encode_metadata("embeddings", self.metadata))

    def summary(self) -> dict[str, Any]:
        return {
            "users": len(self.history),
            "width": self.model.method.width,
            **self.metadata,
            "embed_seconds": round(time.perf_counter() - self._started, 3),
            "events": self.coverage.events,
            "users_without_history": int((self.history.lengths == 0).sum()),
            "events_with_unseen": self.coverage.unseen,
            "model_saw_later_events": self.model_saw_later_events,
            **self.history.store.accounting(),
        }


def wide_names(width: int) -> list[str]:
    return [f"e{index}" for index in range(width)]


class Selection(NamedTuple):
    ids: pa.Table  # an output's leading columns
    keys: pa.Array
    history: HistoryWindow
    cutoffs: np.ndarray | int
    is_listed: bool  # whether the user named them


def select_users(
    store: Store, at: Instant | None, users: Users | None, options: ReadOptions
) -> Selection:
    cutoff = resolve_cutoff(store, at)
    if users is None:
        history = HistoryWindow.before(store, cutoff)
        has_events = history.lengths > 0
        found = store.users.filter(has_events)
        keys = found["key"].combine_chunks()
        return Selection(found.select(["user"]), keys, history[has_events], cutoff, False)

    # Imported here, so that embedding a whole store needs no DuckDB.
    from habitus.io.user_tables import read_user_table

    wanted = read_user_table(users, "list of users", options, "rows", store.users["user"].type)
    indices = wanted.indices_in(store.users["key"], "list of users")
    if absent := int((indices < 0).sum()):
        example = wanted.keys[int(np.argmin(indices))].as_py()
        if absent == len(indices) and len(wanted.keys.unique()) >= MIN_TO_JUDGE:
            raise HabitusError(
                f"None of the wanted users, such as {example!r}, is in the log, whose ids are like "
                f"{store.users['key'][0].as_py()!r}."
            )
        console.print(f"{absent:,} of the wanted users are not in the log, such as {example!r}.")
    ids = pa.table({"user": wanted.ids})
    if wanted.at is None:
        return Selection(
            ids, wanted.keys, HistoryWindow.before(store, cutoff, indices), cutoff, True
        )
    if at is not None:
        raise HabitusError(
            "The list of users has a cutoff for each row, so leave out --at; or, to pass over "
            "those, add --column at="
        )
    cutoffs = wanted.at
    resolve_cutoff(store, format_instant(cutoffs.max()))
    ids = ids.append_column("at", pa.array(cutoffs, INSTANT))
    return Selection(ids, wanted.keys, HistoryWindow.before(store, cutoffs, indices), cutoffs, True)

"""Computes the vectors of a list of users, a part at a time."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch

from habitus.errors import HabitusError
from habitus.history.batch import Batch
from habitus.history.event_index import EventIndex
from habitus.history.window import HistoryWindow, resolve_cutoff
from habitus.instants import Instant, format_instant, parse_instant
from habitus.io.logs import ReadOptions
from habitus.methods import Method
from habitus.outputs import LAST_TRAINED_ON, encode_metadata
from habitus.progress import console, progress_bar
from habitus.ranges import in_chunks
from habitus.store.parts import MapFunction
from habitus.store.spans import Span
from habitus.store.store import Store
from habitus.training.devices import prefetch

if TYPE_CHECKING:
    from habitus.model.trained import Model

BATCH_USERS, TABLE_FLOATS = 256, 1 << 23
# A batch of short histories holds more users, or each call would cost more than its arithmetic.
SHORT_EVENTS, LONG_EVENTS = 64, 512
LATER_MODEL = " If no answer will be tested on that time, pass --allow-later-model."
MIN_TO_JUDGE = 20  # wanted users, of whom none is in the log
INSTANT = pa.timestamp("us", "UTC")


class Vectors:
    def __init__(
        self,
        model: "Model",
        store: Store,
        at: Instant | None,
        users: Any,
        wide: bool,
        options: ReadOptions,
        allow_later_model: bool = False,
    ) -> None:
        self.model, self.wide = model, wide
        self._started = time.perf_counter()
        self.ids, self.history, self.cutoffs = select_users(store, at, users, options)
        self.coverage = model.check_matches(self.history)
        self.model_saw_later_events = model.saw(int(np.min(self.cutoffs)))
        self._is_marked = allow_later_model and self.model_saw_later_events
        if not allow_later_model:
            refuse_later_model(model, store, self.cutoffs, at)
        if at is not None and isinstance(self.cutoffs, int):
            for gap in Span.of(store, self.cutoffs).gaps[-1:]:
                if gap.stop == self.cutoffs:
                    console.print(f"Every vector shows {gap}, in which the log is all but silent.")
        at = format_instant(self.cutoffs) if isinstance(self.cutoffs, int) else "per row"
        self.facts: dict[str, Any] = {"model": model.id, "method": model.method.name, "at": at}
        self.facts[LAST_TRAINED_ON] = model.training["last_event"]
        self.facts |= {"saw_labels": True} if model.training.get("saw_labels") else {}
        self.schema = self._table(0, np.zeros((0, model.method.width), np.float32)).schema

    def tables(self, device: str | None, map_function: MapFunction = map) -> Iterator[pa.Table]:
        """Each part is indexed and embedded on its own, here or wherever `map_function` runs it."""
        size = max(BATCH_USERS, TABLE_FLOATS // self.model.method.width)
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
            last = pa.scalar(parse_instant(self.facts[LAST_TRAINED_ON]), INSTANT)
            columns[LAST_TRAINED_ON] = pa.repeat(last, count)
        return pa.table(columns, metadata=encode_metadata("embeddings", self.facts))

    def summary(self) -> dict[str, Any]:
        return {
            "users": len(self.history),
            "width": self.model.method.width,
            **self.facts,
            "embed_seconds": round(time.perf_counter() - self._started, 3),
            "events": self.coverage.events,
            "users_without_history": int((self.history.lengths == 0).sum()),
            "events_with_unseen": self.coverage.unseen,
            "model_saw_later_events": self.model_saw_later_events,
            **self.history.store.accounting(),
        }


def refuse_later_model(
    model: "Model", store: Store, cutoffs: np.ndarray | int, at: Instant | None
) -> None:
    """With no cutoff given, a few users' events may well end a little before the model's."""
    if at is None and isinstance(cutoffs, int):
        end = parse_instant(model.training["last_event"]) + 1
        if end <= cutoffs or all(gap.stop < end for gap in Span.of(store, end).gaps):
            return
    model.check_fair(store, int(np.min(cutoffs)), remedy=LATER_MODEL)


def wide_names(width: int) -> list[str]:
    return [f"e{place}" for place in range(width)]


def apply_in_batches(
    method: Method,
    event_index: EventIndex,
    history: HistoryWindow,
    device: torch.device,
    function: Callable[[Batch], torch.Tensor] | None = None,
) -> np.ndarray:
    if method.training or next(method.parameters()).device != device:
        method.to(device).eval()
    sizes = history.lengths.clip(SHORT_EVENTS, LONG_EVENTS)
    parts = (history[some] for some in in_chunks(sizes, BATCH_USERS * LONG_EVENTS))
    batches = prefetch(lambda part: method.view.inputs(event_index, part).to(device), parts, device)
    with torch.inference_mode():
        return np.concatenate([(function or method.vector)(b).cpu().numpy() for b in batches])


def select_users(
    store: Store, at: Instant | None, users: Any, options: ReadOptions
) -> tuple[pa.Table, HistoryWindow, np.ndarray | int]:
    """The output's leading columns, each row's past, and the cutoff or cutoffs."""
    cutoff = resolve_cutoff(store, at)
    if users is None:
        history = HistoryWindow.before(store, cutoff)
        return (
            store.users.select(["user"]).filter(history.lengths > 0),
            history[history.lengths > 0],
            cutoff,
        )

    # Imported here, so that embedding a whole store needs no DuckDB.
    from habitus.io.user_tables import read_user_table

    wanted = read_user_table(users, "list of users", options, "rows", store.users["user"].type)
    places = wanted.indices_in(store.users["key"], "list of users")
    if absent := int((places < 0).sum()):
        example = wanted.keys[int(np.argmin(places))].as_py()
        if absent == len(places) and len(wanted.keys.unique()) >= MIN_TO_JUDGE:
            raise HabitusError(
                f"None of the wanted users, such as {example!r}, is in the log, whose ids are like "
                f"{store.users['key'][0].as_py()!r}."
            )
        console.print(f"{absent:,} of the wanted users are not in the log, such as {example!r}.")
    ids = pa.table({"user": wanted.ids})
    if wanted.at is None:
        return ids, HistoryWindow.before(store, cutoff, places), cutoff
    if at is not None:
        raise HabitusError(
            "The list of users has a cutoff for each row, so leave out --at; or, to pass over "
            "those, add --column at="
        )
    cutoffs = wanted.at
    resolve_cutoff(store, format_instant(cutoffs.max()))
    ids = ids.append_column("at", pa.array(cutoffs, INSTANT))
    return ids, HistoryWindow.before(store, cutoffs, places), cutoffs

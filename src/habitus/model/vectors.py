"""From histories to vectors, for a trained method."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np
import torch
from torch import Tensor

from habitus.errors import HabitusError
from habitus.history.batch import Batch
from habitus.history.coverage import Coverage
from habitus.history.event_index import EventIndex
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.instants import Instant, format_instant, parse_instant
from habitus.io.logs import Log, ReadOptions, with_roles_of
from habitus.io.opening import open_log
from habitus.methods import Config, Method
from habitus.model.summaries import TrainingRecord
from habitus.progress import console
from habitus.ranges import in_chunks
from habitus.schema import Field
from habitus.store.merging import joined
from habitus.store.store import Store
from habitus.training.devices import LOADERS, choose_device, prefetch, side_by_side

BATCH_USERS, TABLE_FLOATS = 128, 1 << 23
# A batch of short histories holds more users, or each call would cost more than its arithmetic.
SHORT_EVENTS, LONG_EVENTS = 64, 512
LATER_MODEL = " If no answer will be tested on that time, pass --allow-later-model."


@dataclass(repr=False, eq=False)
class UserEncoder:
    """A trained method with its vocabulary. `Model` adds what users call."""

    method: Method
    config: Config
    vocabulary: Vocabulary
    cutoff: int  # it was trained on events before this, in microseconds
    training: TrainingRecord

    @property
    def users_per_table(self) -> int:
        return max(BATCH_USERS, TABLE_FLOATS // self.method.width)

    @property
    def further_fields(self) -> tuple[Field, ...]:
        """The log's own columns that it reads."""
        return tuple(column.field for column in self.vocabulary.further)

    def reading(self, options: ReadOptions) -> ReadOptions:
        """To read a log as its own was. A few users' events may all be in one app, which is still
        their item, and their cells may suggest another type."""
        items: ReadOptions = {"has_items": self.vocabulary.size("item") > 0}
        return items | with_roles_of(self.further_fields, options)

    def open_log(self, log: Log, **options: Unpack[ReadOptions]) -> AbstractContextManager[Store]:
        return open_log(log, **self.reading(options))

    def apply(
        self,
        history: HistoryWindow,
        device: str | None,
        function: Callable[[Batch], Tensor] | None = None,
    ) -> np.ndarray:
        """The vector of each entry of `history`, or what another function of its batch gives."""
        event_index, where = EventIndex(history, self.vocabulary), choose_device(device)
        return apply_in_batches(self.method, event_index, history, where, function)

    def batch(self, history: HistoryWindow) -> Batch:
        return self.method.view.inputs(EventIndex(history, self.vocabulary), history)

    def check_matches(self, history: HistoryWindow) -> Coverage:
        if self.vocabulary.size("item") and (constants := joined(history.store.parts, "constants")):
            raise HabitusError(
                f"The model knows items, but {min(constants)!r} never changes in this log and was "
                f"not taken for the item. Read the log with --column item={min(constants)}"
            )
        self.vocabulary.check_further(history.store)
        coverage = Coverage.measure(history, self.vocabulary, bool(self.config.sources))
        coverage.check()
        if ignored := coverage.unseen["source"]:
            console.print(f"{ignored:,} events are from sources that the model does not know.")
        return coverage

    def saw(self, cutoff: int) -> bool:
        """Whether it was trained on any event from the cutoff on."""
        return parse_instant(self.training["last_event"]) >= cutoff

    def check_fair(
        self, store: Store, cutoff: int, better: int | None = None, remedy: str = ""
    ) -> None:
        """At the log's default cutoff, having seen its strays does no harm."""
        if self.saw(cutoff) and (self.saw(store.last_time + 1) or cutoff != store.span().last + 1):
            has_better = better not in (None, cutoff)
            also = f", or --until {format_instant(cutoff)} at the latest" if has_better else ""
            raise HabitusError(
                f"The model was trained on events up to {self.training['last_event']}, so it has "
                f"seen what follows the cutoff {format_instant(cutoff)}. Pre-train with "
                f"--until {format_instant(better or cutoff)}{also}.{remedy}"
            )

    @cached_property
    def id(self) -> str:
        """A digest of the weights, which the tables that the model makes record."""
        digest = hashlib.sha256()
        for name, weights in sorted(self.method.state_dict().items()):
            digest.update(name.encode() + weights.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]


def refuse_later_model(
    model: UserEncoder, store: Store, cutoffs: np.ndarray | int, at: Instant | None
) -> None:
    """With no cutoff given, a few users' events may well end a little before the model's."""
    if at is None and isinstance(cutoffs, int):
        end = parse_instant(model.training["last_event"]) + 1
        if end <= cutoffs or all(gap.stop < end for gap in store.span(end).gaps):
            return
    model.check_fair(store, int(np.min(cutoffs)), remedy=LATER_MODEL)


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
    parts = [history[some] for some in in_chunks(sizes, BATCH_USERS * LONG_EVENTS)]

    def load(part: HistoryWindow) -> Batch:
        return method.view.inputs(event_index, part).to(device)

    @torch.inference_mode()
    def apply(batch: Batch) -> np.ndarray:
        return (function or method.vector)(batch).cpu().numpy()

    if not LOADERS[device.type]:
        return np.concatenate(side_by_side(lambda part: apply(load(part)), parts))
    return np.concatenate(list(map(apply, prefetch(load, parts, device))))

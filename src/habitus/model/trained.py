"""A trained model, and its folder."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from habitus.errors import HabitusError
from habitus.history.batch import Batch
from habitus.history.coverage import Coverage
from habitus.history.event_index import EventIndex
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.instants import Instant, format_instant, parse_instant
from habitus.io.logs import ReadOptions
from habitus.io.opening import open_log
from habitus.methods import Config, Method, find_method
from habitus.methods.settings import make_config
from habitus.model.folder import CHECKPOINT, MODEL_FORMAT, VOCABULARY, WEIGHTS
from habitus.model.vectors import Vectors, apply_in_batches
from habitus.outputs import PathLike
from habitus.progress import console
from habitus.schema import SCHEMA
from habitus.store.merging import joined
from habitus.store.spans import Span
from habitus.store.store import Store
from habitus.training.checkpoint import Checkpoint, write_tensors
from habitus.training.devices import choose_device


@dataclass(repr=False, eq=False)
class Model:
    """Made by `pretrain` or `load`."""

    method: Method
    config: Config
    vocabulary: Vocabulary
    cutoff: int  # it was trained on events before this, in microseconds
    training: dict[str, Any]

    def __repr__(self) -> str:
        until = format_instant(self.cutoff)
        return f"<Model {self.method.name}: {self.method.width} wide, trained until {until}>"

    def __sklearn_clone__(self) -> "Model":
        return self

    def embed(
        self,
        log: Any,
        at: Instant | None = None,
        users: Any = None,
        *,
        wide: bool = False,
        allow_later_model: bool = False,
        device: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> pa.Table:
        """Returns `user`, `embedding` from the events before the cutoff, and `event_timestamp`.

        Args:
            log: Files, a store or a data frame.
            at: The cutoff; by default, just after the log's end.
            users: Who is wanted, as ids or as a table or file with `user` and perhaps a cutoff
                `at` for each row. By default, everyone with an event before the cutoff.
            wide: A column for each dimension, `e0`, `e1` and so on, in place of `embedding`.
            allow_later_model: Go on although the model was trained on events after the cutoff.
        """
        with self.open_log(log, **options) as store:
            vectors = Vectors(self, store, at, users, wide, options, allow_later_model)
            return pa.concat_tables(vectors.tables(device))

    def open_log(self, log: Any, **options: Unpack[ReadOptions]) -> AbstractContextManager[Store]:
        """A few users' events may all be in one app, which is still their item."""
        options.setdefault("has_items", self.vocabulary.size("item") > 0)
        return open_log(log, **options)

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
        if self.saw(cutoff) and (
            self.saw(store.last_time + 1) or cutoff != Span.of(store).last + 1
        ):
            also = f", or --until {format_instant(cutoff)} at the latest" * (
                better not in (None, cutoff)
            )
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

    def save(self, folder: PathLike, checkpoint: Checkpoint | None = None) -> None:
        """Writes the model's folder; with a checkpoint, one that training can resume from."""
        with MODEL_FORMAT.write(Path(folder)) as (new, manifest):
            write_tensors({k: w.cpu() for k, w in self.method.state_dict().items()}, new / WEIGHTS)
            self.vocabulary.save(new / VOCABULARY)
            if checkpoint:
                checkpoint.save(new / CHECKPOINT)
            manifest["method"] = self.method.name
            manifest["until"] = format_instant(self.cutoff)
            manifest["config"] = self.config.model_dump()
            manifest["training"] = self.training
            manifest["dimensions"] = self.dimensions().drop("place").to_pylist()

    def dimensions(self) -> pa.Table:
        """A row for each of the vector's dimensions: `place`, `part`, `learned` and `name`."""
        rows = [
            {"part": part, "learned": is_learned, "name": name}
            for part, is_learned, names in self.method.dimensions()
            for name in names
        ]
        return pa.Table.from_pylist([{"place": place, **row} for place, row in enumerate(rows)])

    def summary(self) -> dict[str, Any]:
        parts, first = {}, 0
        for part, is_learned, names in self.method.dimensions():
            if names:
                made = "learned" if is_learned else "counted"
                parts[f"{first}-{first + len(names) - 1}"] = f"{part} ({made})"
            first += len(names)
        return {
            "kind": "model",
            "id": self.id,
            "method": self.method.name,
            "width": self.method.width,
            "dimensions": parts,
            "until": format_instant(self.cutoff),
            "sources": self.vocabulary.sources,
            "vocabulary": {label: self.vocabulary.size(label) for label in SCHEMA.categorical},
            "parameters": sum(parameter.numel() for parameter in self.method.parameters()),
            **{name: fact for name, fact in self.training.items() if name != "checks"},
            **self.method.statistics(),
            "config": self.config.model_dump(),
        }


def load(folder: PathLike) -> Model:
    """Opens a model's folder. Nothing in it is run as code."""
    folder = Path(folder)
    manifest = MODEL_FORMAT.read(folder)
    for name in manifest["files"].keys() - {CHECKPOINT}:
        MODEL_FORMAT.verify(manifest, folder / name)
    try:
        method_type = find_method(manifest["method"])
        config = make_config(method_type.config_type, manifest["config"])
        vocabulary = Vocabulary.load(folder / VOCABULARY)
        with torch.random.fork_rng(devices=[]):
            method = method_type(config, vocabulary)
        weights = load_file(folder / WEIGHTS)
        method.alignment = weights.get("alignment")
        method.load_state_dict(weights)
        cutoff = parse_instant(manifest["until"])
        return Model(method.eval(), config, vocabulary, cutoff, manifest["training"])
    except (
        KeyError,
        TypeError,
        AssertionError,
        IndexError,
        RuntimeError,
        OSError,
        SafetensorError,
        pa.ArrowException,
    ) as error:
        raise HabitusError(f"The model in {folder} is damaged: {error}") from error


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load(model)

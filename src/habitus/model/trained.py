"""A trained model, and its folder."""

from pathlib import Path
from typing import Unpack, cast

import pyarrow as pa
import torch
from safetensors import SafetensorError
from safetensors.torch import load as load_tensors

from habitus.errors import HabitusError
from habitus.history.vocabulary import Vocabulary
from habitus.instants import Instant, format_instant, parse_instant
from habitus.io.logs import Log, ReadOptions, Users
from habitus.methods import find_method
from habitus.methods.settings import make_config
from habitus.model.folder import CHECKPOINT, MODEL_FORMAT, VOCABULARY, WEIGHTS
from habitus.model.summaries import ModelSummary
from habitus.model.vector_table import VectorTable
from habitus.model.vectors import UserEncoder
from habitus.outputs import PathLike
from habitus.schema import SCHEMA
from habitus.training.checkpoint import Checkpoint, write_tensors


class Model(UserEncoder):
    """A pre-trained model, as `pretrain` and `load` return it.

    Attributes:
        id: A digest of the weights. Each table that the model makes records it.
        config: The settings that it was trained with.
        training: What it was trained on, and its losses at each validation.

    Example:
        >>> import habitus
        >>> events = habitus.simulate(100, days=30).events
        >>> model = habitus.pretrain(events, until="2023-02-20", epochs=1, cuts=1)
        >>> model.config.epochs, model.training["stopped_by"]
        (1, 'epochs')
    """

    def __repr__(self) -> str:
        until = format_instant(self.cutoff)
        return f"<Model {self.method.name}: {self.method.width} wide, trained until {until}>"

    def __sklearn_clone__(self) -> "Model":
        return self

    def embed(
        self,
        log: Log,
        at: Instant | None = None,
        users: Users | None = None,
        *,
        wide: bool = False,
        allow_later_model: bool = False,
        device: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> pa.Table:
        """Computes each user's vector from their events before a cutoff.

        Args:
            log: Files, a store or a data frame.
            at: The cutoff; by default, just after the log's end.
            users: Who is wanted, as ids or as a table or file with `user` and perhaps a cutoff
                `at` for each row. By default, everyone with an event before the cutoff.
            wide: A column for each dimension, `e0`, `e1` and so on, in place of `embedding`.
            allow_later_model: Go on although the model was trained on events after the cutoff.
            device: "cpu", "cuda" or the like; by default a GPU if there is one.
            **options: How to read the log, as in `ingest`.

        Returns:
            An Arrow table of `user`, `embedding` and `event_timestamp`, which is the cutoff.

        Example:
            >>> import habitus
            >>> events = habitus.simulate(100, days=30).events
            >>> model = habitus.pretrain(events, until="2023-02-20", epochs=1, cuts=1)
            >>> vectors = model.embed(events, at="2023-02-25", users=[1, 2, 3])
            >>> len(vectors), vectors.column_names
            (3, ['user', 'embedding', 'event_timestamp'])
        """
        with self.open_log(log, **options) as store:
            vectors = VectorTable(self, store, at, users, wide, options, allow_later_model)
            return pa.concat_tables(vectors.tables(device))

    def save(self, folder: PathLike, checkpoint: Checkpoint | None = None) -> None:
        """Writes the model as a folder, for `load` and the command line.

        Args:
            folder: Where to write. An earlier model there is replaced, and nothing else is.
            checkpoint: The state that training can resume from. `pretrain` passes it.

        Example:
            >>> import habitus
            >>> events = habitus.simulate(100, days=30).events
            >>> habitus.pretrain(events, epochs=1, cuts=1).save("model")
            >>> habitus.inspect("model")["kind"]
            'model'
        """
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
        """Names the dimensions of the vector.

        Returns:
            An Arrow table with a row for each: its index `place`, the `part` of the vector that
            it is in, whether it is `learned` or counted, and its `name`.

        Example:
            >>> import habitus
            >>> events = habitus.simulate(100, days=30).events
            >>> model = habitus.pretrain(events, epochs=1, cuts=1)
            >>> model.dimensions().to_pylist()[3]
            {'place': 3, 'part': 'tallies', 'learned': False, 'name': 'events, in all'}
        """
        rows = [
            {"part": part, "learned": is_learned, "name": name}
            for part, is_learned, names in self.method.dimensions()
            for name in names
        ]
        return pa.Table.from_pylist([{"place": index, **row} for index, row in enumerate(rows)])

    def summary(self) -> ModelSummary:
        """Describes the model.

        Returns:
            Its method, size and settings, what it was trained on, and how training ended.

        Example:
            >>> import habitus
            >>> events = habitus.simulate(100, days=30).events
            >>> summary = habitus.pretrain(events, until="2023-02-20", epochs=1, cuts=1).summary()
            >>> summary["method"], summary["until"]
            ('forecast', '2023-02-20T00:00:00Z')
        """
        parts, first = {}, 0
        for part, is_learned, names in self.method.dimensions():
            if names:
                made = "learned" if is_learned else "counted"
                parts[f"{first}-{first + len(names) - 1}"] = f"{part} ({made})"
            first += len(names)
        summary = {
            "kind": "model",
            "id": self.id,
            "method": self.method.name,
            "width": self.method.width,
            "dimensions": parts,
            "until": format_instant(self.cutoff),
            "sources": self.vocabulary.sources,
            "vocabulary": {field: self.vocabulary.size(field) for field in SCHEMA.categorical},
            "further_columns": {field.title: field.role for field in self.further_fields},
            "parameters": sum(parameter.numel() for parameter in self.method.parameters()),
            **{name: value for name, value in self.training.items() if name != "checks"},
            **self.method.statistics(),
            "config": self.config.model_dump(),
        }
        return cast(ModelSummary, summary)


def load(folder: PathLike) -> Model:
    """Opens a saved model. Nothing in its folder is run as code.

    Args:
        folder: What `Model.save` or `pretrain(output=...)` wrote.

    Returns:
        The model. If its method is your own, call `register_method` first.

    Example:
        >>> import habitus
        >>> events = habitus.simulate(100, days=30).events
        >>> model = habitus.pretrain(events, output="model", epochs=1, cuts=1)
        >>> habitus.load("model").id == model.id
        True
    """
    folder = Path(folder)
    manifest = MODEL_FORMAT.read(folder)
    for name in manifest["files"].keys() - {CHECKPOINT}:
        MODEL_FORMAT.verify(manifest, folder / name)
    try:
        method_type = find_method(manifest["method"])
        config_type = method_type.config_type
        config = make_config(config_type, manifest["config"], config_type.if_unrecorded)
        vocabulary = Vocabulary.load(folder / VOCABULARY)
        with torch.random.fork_rng(devices=[]):
            method = method_type(config, vocabulary)
        weights = load_tensors((folder / WEIGHTS).read_bytes())  # a map would pin it on Windows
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

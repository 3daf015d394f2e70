"""Exports a model's vector as an ONNX graph, with what a program needs to feed it."""

import copy
import json
import logging
import os
import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from habitus.errors import HabitusError, require_extra
from habitus.history.batch import Batch
from habitus.history.window import HistoryWindow
from habitus.instants import DAY, Instant
from habitus.io.logs import Log, ReadOptions, Users
from habitus.model.summaries import ExportSummary
from habitus.model.trained import Model, as_model
from habitus.model.vector_table import select_users
from habitus.model.vectors import refuse_later_model
from habitus.outputs import FolderFormat, PathLike
from habitus.schema import SCHEMA
from habitus.staging import temporary_folder
from habitus.store.in_memory import store_of

EXPORT_FORMAT = FolderFormat("export", version=1)
GRAPH, VOCABULARIES = "model.onnx", "vocabularies.json"
CODE = "The code of each event's {}: 1 + its index in vocabularies.json, or 0 if missing or unseen."
BIN = (
    "Each event's bin of {}, as a float32: 1 + how many of the edges in vocabularies.json lie "
    "below that, or 0 if missing."
)
INPUTS = {
    "offsets": "Where each sequence starts among the events, and then their count. Each user has "
    "`sequences` of them, one after another, oldest event first.",
    "ages": "Days from each event to the cutoff.",
    **{field: CODE.format(field) for field in SCHEMA.categorical},
}


def _further_inputs(model: Model) -> dict[str, str]:
    described = {}
    for column in model.vocabulary.further:
        title, is_date = repr(column.field.title), column.field.type == "time"
        number = f"the days from its {title} to it" if is_date else f"its {title}"
        described[column.field.name] = (
            CODE.format(title) if column.is_category else BIN.format(number)
        )
    return described


def _inputs(batch: Batch) -> dict[str, Tensor]:
    return {"offsets": batch.offsets, "ages": batch.ages, **batch.codes, **batch.numeric}


class _Graph(nn.Module):
    def __init__(self, model: Model, example: Batch) -> None:
        super().__init__()
        self.method, self.sequences = copy.deepcopy(model.method).cpu(), example.sequences
        self.codes, self.numeric = list(example.codes), list(example.numeric)

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        codes = {name: inputs[name] for name in self.codes}
        numeric = {name: inputs[name] for name in self.numeric}
        batch = Batch(inputs["offsets"], self.sequences, codes, inputs["ages"], numeric=numeric)
        return self.method.vector(batch)


def export(model: Model | PathLike, output: PathLike) -> ExportSummary:
    """Writes a model as an ONNX graph, and checks the graph. Needs the `onnx` extra.

    Args:
        model: A pre-trained model or its folder.
        output: The folder for `model.onnx`, `vocabularies.json` and `export.json`, which
            describes the graph's inputs.

    Returns:
        What was written, and the largest difference between the graph's vectors and the model's.

    Example:
        >>> import habitus
        >>> events = habitus.simulate(100, days=30).events
        >>> model = habitus.pretrain(events, "lstm", epochs=1, cuts=1, dim=4)
        >>> habitus.export(model, "exported")["largest_difference"] < 1e-3
        True
    """
    require_extra("onnx")
    EXPORT_FORMAT.check_replaceable(Path(output))
    model = as_model(model)
    example, view = _example(model, users=5), model.method.view
    with EXPORT_FORMAT.write(Path(output)) as (folder, manifest):
        _write_graph(model, example, folder / GRAPH)
        manifest |= {
            "model": model.id,
            "method": model.method.name,
            "sequences": example.sequences,
            "layout": {"description": " ".join(view.layout.split()), **asdict(view)},  # type: ignore[call-overload]
            "inputs": {
                name: {
                    "type": str(tensor.numpy().dtype),
                    "shape": ["users * sequences + 1" if name == "offsets" else "events"],
                    "description": (INPUTS | view.extra_inputs | _further_inputs(model))[name],
                }
                for name, tensor in _inputs(example).items()
            },
            "further_columns": {field.title: field.name for field in model.further_fields},
            "output": {"name": "vectors", "shape": ["users", model.method.width]},
            "largest_difference": _check(model, folder / GRAPH),
        }
        names = {field: model.vocabulary.names[field].to_pylist() for field in SCHEMA.categorical}
        names |= {each.field.name: each.names or each.edges for each in model.vocabulary.further}
        (folder / VOCABULARIES).write_text(json.dumps(names, ensure_ascii=False), encoding="utf-8")
    return {
        "output": str(output),
        "model": model.id,
        "method": model.method.name,
        "largest_difference": manifest["largest_difference"],
    }


def as_graph(model: Model) -> Callable[[Batch], Tensor]:
    """The model's `vector`, run by ONNX Runtime, which takes far less time for each operation."""
    with temporary_folder() as scratch:
        export(model, scratch / "graph")
        return _runner(scratch / "graph" / GRAPH)


def onnx_inputs(
    model: Model | PathLike,
    log: Log,
    at: Instant | None = None,
    users: Users | None = None,
    *,
    allow_later_model: bool = False,
    **options: Unpack[ReadOptions],
) -> dict[str, np.ndarray]:
    """Makes the inputs of an exported graph, for the rows that `Model.embed` would give.

    Args:
        model: The model that was exported, or its folder.
        log: Files, a store or a data frame.
        at: The cutoff; by default, just after the log's end.
        users: Who is wanted, as in `Model.embed`.
        allow_later_model: Go on although the model was trained on events after the cutoff.
        **options: How to read the log, as in `ingest`.

    Returns:
        One batch: an array for each input's name, as ONNX Runtime takes them.

    Example:
        >>> import habitus
        >>> events = habitus.simulate(100, days=30).events
        >>> model = habitus.pretrain(events, "lstm", epochs=1, cuts=1, dim=4)
        >>> sorted(habitus.onnx_inputs(model, events, users=[1, 2]))
        ['action', 'ages', 'category', 'item', 'offsets', 'source']
    """
    model = as_model(model)
    with model.open_log(log, **options) as store:
        _, _, history, cutoffs, _ = select_users(store, at, users, options)
        if not allow_later_model:
            refuse_later_model(model, store, cutoffs, at)
        batch = model.batch(history)
    return {name: tensor.numpy() for name, tensor in _inputs(batch).items()}


def _write_graph(model: Model, example: Batch, file: Path) -> None:
    inputs = _inputs(example)
    shapes = {"inputs": {name: {0: torch.export.Dim.DYNAMIC} for name in inputs}}
    # The exporter remarks on its own workings, which the check of its result makes moot.
    logging.disable(logging.WARNING)
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Graph(model, example).eval(), (), kwargs={"inputs": inputs}, dynamic_shapes=shapes,
                input_names=list(inputs), output_names=["vectors"], verbose=False,
            )  # fmt: skip
    except torch.onnx.OnnxExporterError as error:
        raise HabitusError(f"The method {model.method.name} cannot be exported to ONNX.") from error
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the source
    program.save(file, external_data=False)


def _runner(file: Path) -> Callable[[Batch], Tensor]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read as ONNX Runtime is imported
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a request is too small to share out
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])

    def run(batch: Batch) -> Tensor:
        inputs = {name: tensor.numpy() for name, tensor in _inputs(batch).items()}
        return torch.from_numpy(session.run(None, inputs)[0])

    return run


def _check(model: Model, file: Path) -> float:
    """Runs the graph on a batch of another shape than it was traced with."""
    batch = _example(model, users=9)
    found = _runner(file)(batch).numpy()
    with torch.no_grad():
        difference = float(np.abs(found - model.method.cpu().vector(batch).numpy()).max())
    if not difference < 1e-3:
        raise HabitusError(f"The exported graph differs from the model by {difference:.2g}.")
    return difference


def _example(model: Model, users: int) -> Batch:
    """Random histories, of the names that the model knows."""
    rng = np.random.default_rng(users)
    segment_ids = np.repeat(np.arange(users), 7 * (1 + np.arange(users)))
    columns: dict[str, list[Any]] = {
        "user": segment_ids.tolist(),
        "value": rng.random(len(segment_ids)).tolist(),
    }
    for field in SCHEMA.categorical:
        names = model.vocabulary.names[field][:50].to_pylist() or [None]
        columns[field] = [names[index] for index in rng.integers(len(names), size=len(segment_ids))]
    times = model.cutoff - rng.integers(1, 9 * DAY, len(segment_ids))
    for column in model.vocabulary.further:
        cells = rng.choice(column.names or column.edges or [0.0], len(times))
        if column.field.type == "time":
            cells = times - (cells * DAY).astype(np.int64)
        columns[column.field.name] = cells.tolist()
    store = store_of(times, columns, model.further_fields)
    return model.batch(HistoryWindow.before(store, model.cutoff))

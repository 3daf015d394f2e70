"""Streams a model's vectors to a file."""

from pathlib import Path
from typing import Any, Unpack

from habitus.instants import Instant
from habitus.io.logs import ReadOptions
from habitus.model.spreadsheet import check_csv_replaceable, write_csv
from habitus.model.trained import Model, as_model
from habitus.model.vectors import Vectors
from habitus.outputs import PathLike, check_not_input, check_table_replaceable, table_writer
from habitus.store.parts import MapFunction


def embed(
    model: Model | PathLike,
    log: Any,
    output: PathLike,
    at: Instant | None = None,
    users: Any = None,
    *,
    wide: bool = False,
    allow_later_model: bool = False,
    device: str | None = None,
    map_function: MapFunction = map,
    **options: Unpack[ReadOptions],
) -> dict[str, Any]:
    """As `Model.embed`, but streams the vectors to Parquet, or to CSV, and returns a summary."""
    file = Path(output)
    check_not_input(file, [log, users])
    if is_csv := file.suffix.lower() == ".csv":
        check_csv_replaceable(file)
    else:
        check_table_replaceable(file, "embeddings")
    model = as_model(model)
    with model.open_log(log, **options) as store:
        vectors = Vectors(model, store, at, users, wide or is_csv, options, allow_later_model)
        tables = vectors.tables(device, map_function)
        if is_csv:
            write_csv(file, tables, model.id)
        else:
            # Dictionaries and compression cost time, and do nothing for dense floats.
            plain = {"use_dictionary": False, "compression": "none"}
            with table_writer(file, "embeddings", vectors.schema, vectors.facts, **plain) as writer:
                for table in tables:
                    writer.write_table(table)
        return {"output": str(output), **vectors.summary()}

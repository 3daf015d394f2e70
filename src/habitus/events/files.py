"""Finds the files and data frames that a log or table is made of."""

import glob
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from habitus.errors import HabitusError
from habitus.outputs import table_facts

FORMATS = {
    ".csv": "csv", ".tsv": "csv", ".txt": "csv",
    ".jsonl": "json", ".ndjson": "json", ".json": "json",
    ".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx",
}  # fmt: skip
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
OWN_MANIFESTS = ("store.json", "model.json", "evaluation.json", "export.json")


@dataclass(frozen=True)
class Input:
    name: str  # for messages
    given: Any  # a Path or a data frame
    partitions: dict[str, str | None] = field(default_factory=dict)  # columns that folders give
    source: str | None = None  # of all its events


def find_inputs(inputs: Any) -> Iterator[Input]:
    """From paths, globs, folders or data frames: one, a list, or a mapping from source to them."""
    seen = set()
    for found in _expand(inputs):
        identity = (
            (found.given.resolve(), found.source) if isinstance(found.given, Path) else object()
        )
        if identity not in seen:
            seen.add(identity)
            yield found


def format_of(file: Path) -> str | None:
    return FORMATS.get(Path(file.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix)


def _expand(given: Any) -> Iterator[Input]:
    if isinstance(given, Mapping):
        for source, inputs in given.items():
            yield from (replace(found, source=str(source)) for found in _expand(inputs))
    elif isinstance(given, list | tuple):
        for one in given:
            yield from _expand(one)
    elif isinstance(given, Input):
        yield given
    elif not isinstance(given, str | os.PathLike):
        yield Input("the data frame", given)
    elif (path := Path(given).expanduser()).is_file():
        yield Input(str(path), path)
    elif path.is_dir():
        yield from _parts(path, [path])
    elif matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207  (may be absolute)
        root = next(parent for parent in path.parents if parent.is_dir())
        yield from _parts(root, list(map(Path, matches)))
    else:
        source, _, rest = str(given).partition("=")
        if not (source and rest) or os.sep in source:
            raise HabitusError(f"{path} does not exist.")
        yield from _expand({source: rest})


def _parts(root: Path, matches: list[Path]) -> Iterator[Input]:
    files = [
        file
        for match in matches
        for file in (sorted(match.rglob("*")) if match.is_dir() else [match])
    ]
    files = [file for file in files if file.is_file() and _is_part(file, root)]
    if not files:
        raise HabitusError(
            f"{root} holds no CSV, TSV, JSON Lines, Parquet or Excel file of events."
        )
    for file in files:
        pairs = (part.partition("=") for part in (root.name, *file.relative_to(root).parts[:-1]))
        partitions = {
            unquote(k): None if v == HIVE_NULL else unquote(v) for k, equals, v in pairs if equals
        }
        yield Input(str(file), file, partitions)


def _is_part(file: Path, root: Path) -> bool:
    """Not a writer's bookkeeping, such as _SUCCESS or Excel's ~$ files, nor an earlier output."""
    inside = file.relative_to(root)
    if not format_of(file) or any(
        part.startswith((".", "_", "~$")) and "=" not in part for part in inside.parts
    ):
        return False
    folders = [root / parent for parent in inside.parents]
    if any((folder / name).is_file() for folder in folders[:-1] for name in OWN_MANIFESTS):
        return False
    return format_of(file) != "parquet" or table_facts(file).get("kind") in (
        None,
        "simulated events",
    )

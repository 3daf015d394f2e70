"""Opens files and data frames in DuckDB, as tables whose columns are named for their roles."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from habitus.errors import HabitusError
from habitus.events.columns import Roles
from habitus.events.sql import Connection, id_text, identifier, literal, one_row, reading

FORMATS = {
    ".csv": "csv", ".tsv": "csv", ".txt": "csv",
    ".jsonl": "json", ".ndjson": "json", ".json": "json",
    ".parquet": "parquet", ".pq": "parquet",
}  # fmt: skip
MOST_ROWS_ABOVE_HEADER = 20


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    relation: str  # its name in SQL
    types: dict[str, str]  # each role's SQL type
    user_type: str | None  # the type that user ids were given in, if the format has types
    columns: dict[str, str]  # each role's column in the input
    unused: list[str]


@dataclass(frozen=True)
class _Input:
    scan: str  # SQL to select from
    headers: list[str]
    names: list[str]  # in the scan, one for each header
    types: list[str | None]  # as given
    is_text: bool


def open_tables(db: Connection, inputs: Any, roles: Roles, prefix: str = "table") -> list[Table]:
    """Opens every input that has rows: paths, globs, folders or data frames, one or a list."""
    tables = []
    for index, (name, given) in enumerate(_expand(inputs)):
        with reading(name):
            opened = _open(db, given, roles, f"{prefix}_frame_{index}")
            table = opened and _name_columns(db, name, opened, roles, f"{prefix}_{index}")
            if table and db.execute(f"SELECT 1 FROM {table.relation} LIMIT 1").fetchall():
                tables.append(table)
    return tables


def user_type(db: Connection, tables: Sequence[Table], keys: str, guess: str = "BIGINT") -> str:
    """The type to return user ids in: as given, or else `guess` if that changes no id.

    `keys` is a relation with the ids as text in its column `key`.
    """
    given = {table.user_type for table in tables} - {None}
    if "VARCHAR" in given:
        return "VARCHAR"
    kind = str(given.pop()) if len(given) == 1 else guess
    there_and_back = id_text(f"try_cast(key AS {kind})", kind)
    query = f"SELECT bool_and(key IS NOT DISTINCT FROM {there_and_back}) FROM {keys}"
    return kind if one_row(db, query)[0] else "VARCHAR"


@dataclass(frozen=True)
class _File:
    path: Path
    is_part: bool  # found in a folder or by a glob, where `name=value` folders are columns


def _expand(inputs: Any) -> Iterator[tuple[str, Any]]:
    seen = set()
    for given in inputs if isinstance(inputs, list | tuple) else [inputs]:
        if not isinstance(given, str | os.PathLike):
            yield "the data frame", given
            continue
        for file in _files(Path(given).expanduser()):
            if (real := file.path.resolve()) not in seen:
                seen.add(real)
                yield str(file.path), file


def _files(path: Path) -> list[_File]:
    if path.is_file():
        return [_File(path, is_part=False)]
    if path.is_dir():
        # Names such as _SUCCESS and .crc are a writer's bookkeeping.
        found = [
            file
            for file in sorted(path.rglob("*"))
            if file.is_file()
            and _format(file)
            and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
        ]
        if not found:
            raise HabitusError(f"{path} holds no CSV, TSV, JSON Lines or Parquet file.")
        return [_File(file, is_part=True) for file in found]
    matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207  (may be absolute)
    if not matches:
        raise HabitusError(f"{path} does not exist.")
    return [_File(file.path, is_part=True) for match in matches for file in _files(Path(match))]


def _format(file: Path) -> str | None:
    return FORMATS.get(Path(file.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix)


def _open(db: Connection, given: Any, roles: Roles, spare_name: str) -> _Input | None:
    if not isinstance(given, _File):
        if not hasattr(given, "__arrow_c_stream__"):
            raise HabitusError(
                f"Expected a path or a pandas, Polars or Arrow table, not {type(given).__name__}."
            )
        db.register(spare_name, given)
        return _typed(db, spare_name)
    if not (form := _format(given.path)):
        raise HabitusError(
            f"Cannot tell the format of {given.path}. Its name should end in one of "
            f"{', '.join(FORMATS)}; text may also be compressed as .gz or .zst."
        )
    if given.path.stat().st_size == 0:
        return None
    path = literal(glob.escape(str(given.path.absolute())))
    if form == "parquet":
        hive = "hive_types_autocast = false" if given.is_part else "hive_partitioning = false"
        return _typed(db, f"read_parquet({path}, {hive})")
    return _csv(db, path, roles) if form == "csv" else _json(db, path)


def _describe(db: Connection, scan: str) -> dict[str, str]:
    return {row[0]: row[1] for row in db.execute(f"DESCRIBE SELECT * FROM {scan}").fetchall()}


def _typed(db: Connection, scan: str) -> _Input:
    types = {n: "VARCHAR" if t.startswith("ENUM") else t for n, t in _describe(db, scan).items()}
    return _Input(scan, list(types), list(types), list(types.values()), is_text=False)


def _csv(db: Connection, path: str, roles: Roles) -> _Input | None:
    # Left to itself, the sniffer may take an apostrophe for a quote and # for a comment, and
    # skips all that is above a longer row. Padding stops that, but needs the serial reader.
    scan = (
        f"read_csv({path}, header = false, all_varchar = true, quote = '\"', comment = '', "
        "null_padding = true, parallel = false, hive_partitioning = false)"
    )
    top = db.execute(f"SELECT * FROM {scan} LIMIT {MOST_ROWS_ABOVE_HEADER + 1}").fetchall()
    rows = [[(cell or "").strip() for cell in row] for row in top]
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        return None
    header = next((i for i in filled if roles.is_header(rows[i])), filled[0])
    width = max(i for i, cell in enumerate(rows[header]) if cell) + 1
    names = list(_describe(db, scan))
    below = f"(SELECT * FROM {scan} OFFSET {header + 1})"
    # Cells past the header mean that a separator inside a value has shifted the columns.
    if beyond := " OR ".join(f"trim({identifier(name)}) <> ''" for name in names[width:]):
        for row in db.execute(f"SELECT * FROM {below} WHERE {beyond} LIMIT 1").fetchall():
            raise duckdb.InvalidInputException(
                f"the row {[cell or '' for cell in row]} has more cells than the header's "
                f"{width}. Put quotes around values that hold the separator."
            )
    return _Input(below, rows[header][:width], names[:width], [None] * width, is_text=True)


def _json(db: Connection, path: str) -> _Input:
    # The whole file is searched for keys, since a rare one may first appear late.
    options = "hive_partitioning = false, records = true"
    detect = "sample_size = -1, field_appearance_threshold = 0, map_inference_threshold = -1"
    types = _describe(db, f"read_json({path}, {options}, {detect})")
    as_text = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in types)
    scan = f"read_json({path}, {options}, columns = {{{as_text}}})"
    given: list[str | None] = [None if t.endswith("INT") else "VARCHAR" for t in types.values()]
    return _Input(scan, list(types), list(types), given, is_text=True)


def _name_columns(db: Connection, name: str, opened: _Input, roles: Roles, relation: str) -> Table:
    positions = roles.assign(name, opened.headers)
    types = {r: "VARCHAR" if opened.is_text else str(opened.types[i]) for r, i in positions.items()}
    cells = {}
    for role, position in positions.items():
        if types[role].endswith("]") or types[role].startswith(("STRUCT", "MAP")):
            raise HabitusError(
                f"In {name}, {opened.headers[position]!r} holds {types[role]}. "
                "Give one event a row, with one plain value in each column."
            )
        cell = f"{identifier(opened.names[position])}::{types[role]}"
        cells[role] = _trimmed(cell) if opened.is_text else cell
    select = ", ".join(f'{cell} AS "{role}"' for role, cell in cells.items())
    # Text is parsed once and kept, spilling to disk. A row of empty cells is no row.
    if opened.is_text:
        filled = " OR ".join(f"{_trimmed(identifier(column))} <> ''" for column in opened.names)
        db.execute(f"CREATE TABLE {relation} AS SELECT {select} FROM {opened.scan} WHERE {filled}")
    else:
        db.execute(f"CREATE VIEW {relation} AS SELECT {select} FROM {opened.scan}")
    return Table(
        name=name,
        relation=relation,
        types=types,
        user_type=opened.types[positions["user"]],
        columns={role: opened.headers[position] for role, position in positions.items()},
        unused=[h for i, h in enumerate(opened.headers) if h and i not in positions.values()],
    )


def _trimmed(cell: str) -> str:
    # trim() is slow, so only the cells that need it pay for it.
    padded = f"prefix({cell}, ' ') OR suffix({cell}, ' ')"
    return f"CASE WHEN {padded} THEN trim({cell}) ELSE {cell} END"

"""Opens files and data frames in DuckDB, as tables whose columns are named for their roles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from habitus.errors import HabitusError
from habitus.events.columns import Roles
from habitus.events.files import Input, find_inputs
from habitus.events.scans import Scan, open_scans, with_constants
from habitus.events.sql import (
    Connection,
    clear_spare_files,
    first_row,
    id_text,
    identifier,
    literal,
    one_row,
    reading,
)

OTHER = "other_"  # starts the role of a column that is kept though it has none
INDEX_COLUMN = re.compile(r"Unnamed: \d+|__index_level_\d+__")  # as pandas saves its row numbers


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    relation: str  # its name in SQL
    types: dict[str, str]  # each role's SQL type
    user_type: str | None  # the type that user ids were given in, if the format has types
    columns: dict[str, str]  # each role's column in the input
    unused: list[str]
    copy: str | None  # the SQL table that holds its text


def open_tables(
    db: Connection, inputs: Any, roles: Roles, encoding: str | None, prefix: str = "table"
) -> list[Table]:
    """Opens every input that has rows."""
    tables = []
    for index, found in enumerate(find_inputs(inputs)):
        with reading(found.name):
            for sheet, scan in enumerate(
                open_scans(db, found, roles, encoding, f"{prefix}_frame_{index}")
            ):
                table = _name_columns(db, found, scan, roles, f"{prefix}_{index}_{sheet}")
                if first_row(db, table.relation, "true", "1"):
                    tables.append(table)
        clear_spare_files(db)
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


def _name_columns(db: Connection, found: Input, scan: Scan, roles: Roles, relation: str) -> Table:
    own_names = scan.names
    scan = with_constants(scan, found.partitions)
    positions = roles.assign(scan.name, scan.headers)
    for position, header in enumerate(scan.headers if roles.keeps_others else ()):
        if header and position not in positions.values() and not INDEX_COLUMN.fullmatch(header):
            positions[OTHER + header.encode().hex()] = position
    if found.source is not None:
        positions.pop("source", None)
    types = {
        r: "VARCHAR" if scan.is_text else scan.types[i] or "VARCHAR" for r, i in positions.items()
    }
    columns = {role: scan.headers[position] for role, position in positions.items()}
    cells = {}
    for role, position in positions.items():
        is_list = types[role].endswith("]") and not role.startswith(OTHER)
        if is_list or types[role].startswith(("STRUCT", "MAP")):
            raise HabitusError(
                f"In {scan.name}, {columns[role]!r} holds {types[role]}. "
                "Give one plain value in each column."
            )
        cell = f"{identifier(scan.names[position])}::{types[role]}"
        cells[role] = _trimmed(cell) if scan.is_text else cell
    if found.source is not None:
        cells["source"], types["source"], columns["source"] = (
            literal(found.source),
            "VARCHAR",
            "source",
        )
    select = ", ".join(f'{cell} AS "{role}"' for role, cell in cells.items())
    if not scan.is_text:
        db.execute(f"CREATE VIEW {relation} AS SELECT {select} FROM {scan.sql}")
    else:
        # Text is parsed once and kept, spilling to disk. A row of empty cells is no row.
        every = ", ".join(map(identifier, [*own_names, *filter(None, [scan.overflow])]))
        first = _trimmed(identifier(own_names[0]))
        filled = f"CASE WHEN {first} <> '' THEN true ELSE trim(concat({every})) <> '' END"
        select += f", {scan.overflow or 'NULL'} AS beyond"
        db.execute(f"CREATE TABLE {relation} AS SELECT {select} FROM {scan.sql} WHERE {filled}")
        db.execute(f"DELETE FROM {relation} WHERE rowid < {scan.rows_above}")
        # Cells past the header mean that a separator inside a value has shifted the columns.
        if row := first_row(db, relation, "beyond IS NOT NULL"):
            raise HabitusError(
                f"In {scan.name}, the row with {[cell or '' for cell in row]} has more cells than "
                f"the header's {len(own_names)}. Put quotes around values that hold the separator."
            )
    return Table(
        name=scan.name,
        relation=relation,
        types=types,
        user_type=scan.types[positions["user"]] if "user" in positions else None,
        columns=columns,
        copy=relation if scan.is_text else None,
        unused=[h for i, h in enumerate(scan.headers) if h and i not in positions.values()],
    )


def _trimmed(cell: str) -> str:
    # trim() is slow, so only the cells that need it pay for it.
    padded = " OR ".join(
        f"{end}({cell}, '{space}')" for end in ("prefix", "suffix") for space in " \xa0"
    )
    return f"CASE WHEN {padded} THEN trim({cell}) ELSE {cell} END"

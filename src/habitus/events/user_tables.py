"""Reads the tables that are about users: lists of them, profiles, labels and vectors."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from habitus.errors import HabitusError
from habitus.events.cells import label_text, number
from habitus.events.columns import Roles
from habitus.events.logs import ReadOptions, report_columns
from habitus.events.rows import check_rows
from habitus.events.sql import Connection, connect, one_row, reading, sql_type_of
from habitus.events.tables import open_tables, user_type
from habitus.progress import console

OWN_CUTOFF = "event_timestamp"  # as `embed` names it


@dataclass(frozen=True)
class UserTable:
    """Rows in the order given."""

    ids: pa.Array  # in the type that they were given in
    keys: pa.Array  # the same as text
    at: np.ndarray | None  # microseconds
    columns: dict[str, pa.Array]  # each is float64, text or lists; `label` goes by that name


def read_user_table(
    table: Any,
    what: str,
    options: ReadOptions,
    *,
    id_type: pa.DataType | None = None,
    label: bool = False,
    others: bool = False,
) -> UserTable:
    """Reads a file, a data frame or a sequence of ids, with `user` and perhaps `at`.

    Args:
        what: Its name in messages.
        id_type: For the ids of a format with no types, if it changes none of them.
        label, others: Also read the column `label`, or every other column.
    """
    if not isinstance(table, str | os.PathLike) and not hasattr(table, "columns"):
        try:
            table = pa.table({"user": pa.array(table)})
        except (pa.ArrowException, TypeError) as error:
            raise HabitusError(f"The {what} should hold ids of one type: {error}") from None
    # The file may call its ids what the log calls them.
    likely = {"user": (options.get("columns") or {}).get("user", "")}
    likely |= {"at": OWN_CUTOFF} if others else {}
    roles = Roles(("user", "label") if label else ("user",), ("at",), {}, likely, others)
    with connect() as db:
        tables = open_tables(db, table, roles, options.get("encoding"))
        rows = check_rows(db, tables, options.get("time_format"), None) if tables else None
        if not rows or not rows.count:
            raise HabitusError(f"The {what} is empty.")
        names = {role: name for table in tables for role, name in table.columns.items()}
        guessed = {role: names[role] for role in ("user", "at", "label") if role in names}
        report_columns({role: name for role, name in guessed.items() if name != OWN_CUTOFF})
        with reading(tables[0].name):
            db.execute(
                'CREATE TABLE given AS SELECT * EXCLUDE input RENAME "user" AS key FROM checked'
            )
            kind = user_type(db, tables, "given", sql_type_of(db, id_type or pa.int64()))
            read = db.sql(f'SELECT key::{kind} AS "user", * FROM given').to_arrow_table()
            columns = {role: read[role].combine_chunks() for role in read.column_names}
            for role, column in columns.items():
                if role not in ("user", "key", "at") and not column.type.num_fields:
                    columns[role] = _number_or_text(db, column, names[role])
    ids, keys, at = columns.pop("user"), columns.pop("key"), columns.pop("at", None)
    return UserTable(
        ids,
        keys,
        None if at is None else at.to_numpy(),
        {role if role == "label" else names[role]: column for role, column in columns.items()},
    )


def _number_or_text(db: Connection, cells: pa.Array, name: str) -> pa.Array:
    """The same whether or not the file's format has types. A date is its number of days."""
    with suppress(pa.ArrowException):  # plain numbers, of which there may be thousands of columns
        numbers = cells.cast(pa.float64(), safe=False)
        return pc.if_else(pc.is_finite(numbers), numbers, None)
    db.register("cells", pa.table({"cell": cells}))
    text = label_text("cell", sql_type_of(db, cells.type))
    truth = f"CASE lower({text}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
    days = f"epoch(try_cast({text} AS TIMESTAMPTZ)) / 86400"
    value = f"coalesce({number(db, 'cells', f'({text})', 'VARCHAR')}, {truth}, {days})"
    unread, read, example = one_row(
        db,
        f"SELECT count(*) - count(x), count(*) FILTER (isfinite(x)), min(text) FILTER (x IS NULL) "
        f"FROM (SELECT {value} AS x, {text} AS text FROM cells)",
    )
    if unread and read >= unread:
        console.print(f"{name!r} is read as text, since {example[:40]!r} is not a number.")
    cell = text if unread else f"CASE WHEN isfinite({value}) THEN {value} END::DOUBLE"
    return db.sql(f"SELECT {cell} FROM cells").to_arrow_table().column(0).combine_chunks()

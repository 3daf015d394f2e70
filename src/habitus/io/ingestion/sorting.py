"""Sorts checked rows into a store's columns."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from habitus.errors import HabitusError
from habitus.io.parsing.rows import Rows
from habitus.io.parsing.tables import Table, keeps_ids, user_type
from habitus.io.sql import Connection, first_row, one_row, reading
from habitus.schema import SCHEMA
from habitus.store.parts import (
    CHUNK_ROWS,
    COLUMN_TYPES,
    LONGEST_NAME,
    MAX_NAMES,
    check_name_count,
    write_arrow,
    write_columns,
)

QUICK_LOOK_ROWS = 200_000
STORED_VALUE = (
    "coalesce(CASE WHEN isfinite(value) THEN try_cast(value AS FLOAT) END + 0, 'nan'::FLOAT)"
)


def write_part(
    db: Connection, tables: list[Table], rows: Rows, folder: Path, id_type: str | None = None
) -> dict[str, Any]:
    """Writes the view `checked` to `folder`, and returns the manifest's facts.

    Ids take `id_type`, that of the store's other parts, if it changes none of them.
    """
    with reading(", ".join(table.name for table in tables[:3])):
        dtypes: dict[str, np.dtype[Any]] = {"time": np.dtype(np.int64)}
        for label in SCHEMA.categorical:
            if label in rows.roles:
                dtypes[label] = np.min_scalar_type(_write_names(db, label, folder))
        if "value" in rows.roles:
            dtypes["value"] = np.dtype(np.float32)
        count = _write_users(db, tables, folder, id_type)
        first, last, users = one_row(
            db, "SELECT min(first_time), max(last_time), count(*) FROM user_codes"
        )
        events = _sorted_events(db, dtypes, _leading_key(users, first, last))
        duplicates = write_columns(events, dtypes, count, folder)
    return {
        "schema": {name: COLUMN_TYPES[name] for name in dtypes},
        "first_time": first,
        "last_time": last,
        "reading": {
            "rows_read": count + rows.skipped + rows.repeated,
            "rows_skipped": rows.skipped,
            "rows_in_overlaps": rows.repeated,
            "duplicates": duplicates,
            "columns": {
                role: " | ".join(sorted({t.columns[role] for t in tables if role in t.columns}))
                or role
                for role in dict.fromkeys([*rows.roles, *(r for t in tables for r in t.columns)])
            },
            "unused_columns": sorted({name for table in tables for name in table.unused}),
        },
        "inputs": {t.digest: n for t, n in zip(tables, rows.counts, strict=True) if t.digest},
        "constants": {name: value for t in tables for name, value in t.constants.items()},
    }


def _write_names(db: Connection, label: str, folder: Path) -> int:
    if label in MAX_NAMES:  # An id column in this role shows at once.
        top = f'SELECT count(DISTINCT "{label}") FROM (FROM checked LIMIT {QUICK_LOOK_ROWS})'
        check_name_count(label, one_row(db, top)[0])
    # Codes follow the names' order, so they sort alike whatever else the log holds.
    db.execute(
        f"CREATE TABLE {label}_codes AS SELECT *, row_number() OVER (ORDER BY name)::INT AS code "
        f'FROM (SELECT "{label}" AS name, count(*) AS events FROM checked GROUP BY ALL) '
        "WHERE name IS NOT NULL"
    )
    (count,) = one_row(db, f"SELECT count(*) FROM {label}_codes")
    check_name_count(label, count)
    _check_length(db, label, "name")
    _write_query(db, f"SELECT name, events FROM {label}_codes ORDER BY code", folder / label)
    return count


def _write_users(db: Connection, tables: list[Table], folder: Path, id_type: str | None) -> int:
    # By length and then text: whole numbers come out in order, whichever type they came in.
    db.execute(
        "CREATE TABLE user_codes AS "
        "SELECT *, row_number() OVER (ORDER BY strlen(key), key)::INT AS code FROM ("
        'SELECT "user" AS key, count(*) AS events, min("time") AS first_time, '
        'max("time") AS last_time FROM checked GROUP BY ALL)'
    )
    _check_length(db, "user", "key")
    is_kept = id_type and keeps_ids(db, "user_codes", id_type)
    given = f'key::{id_type if is_kept else user_type(db, tables, "user_codes")} AS "user"'
    _write_query(db, f"SELECT {given}, key FROM user_codes ORDER BY code", folder / "users")
    events = db.execute("SELECT events FROM user_codes ORDER BY code").fetchnumpy()["events"]
    np.save(folder / "offsets.npy", np.concatenate([[0], np.cumsum(events)]))
    return int(events.sum())


def _check_length(db: Connection, role: str, column: str) -> None:
    if long := first_row(db, f"{role}_codes", f"length({column}) > {LONGEST_NAME}", column):
        start, length = long[0][:40], len(long[0])
        raise HabitusError(
            f"The {role} that starts {start!r} is {length:,} characters long, and the limit is "
            f"{LONGEST_NAME:,}. Look for an unclosed quote, or name another column with "
            f"--column {role}=NAME."
        )


def _write_query(db: Connection, query: str, stem: Path) -> None:
    write_arrow(db.sql(query).to_arrow_reader(CHUNK_ROWS), stem)


def _leading_key(users: int, first: int, last: int) -> str:
    """The user's code and then the rough time. DuckDB is quickest when 8 bytes settle the order."""
    bits = 63 - users.bit_length()
    lost = max(0, (last - first).bit_length() - bits)
    return f'(user_codes.code::BIGINT << {bits}) | ((checked."time" - ({first})::BIGINT) >> {lost})'


def _sorted_events(
    db: Connection, dtypes: Mapping[str, np.dtype[Any]], leading_key: str
) -> Iterator[dict[str, np.ndarray]]:
    # Every column is a sort key, so the order of the input's rows leaves no trace.
    cells = [f"{leading_key} AS lead", 'checked."time"']
    joins = ['JOIN user_codes ON checked."user" = user_codes.key']
    for label in SCHEMA.categorical:
        if label in dtypes:
            narrow = {1: "UTINYINT", 2: "USMALLINT", 4: "UINTEGER"}[dtypes[label].itemsize]
            cells.append(f'coalesce({label}_codes.code, 0)::{narrow} AS "{label}"')
            joins.append(f'LEFT JOIN {label}_codes ON checked."{label}" = {label}_codes.name')
    if "value" in dtypes:
        cells.append(f"{STORED_VALUE} AS value")
    # Without statistics on files, the planner might hash the log instead of the codes.
    db.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    query = f"SELECT {', '.join(cells)} FROM checked {' '.join(joins)} ORDER BY ALL"
    for batch in db.sql(query).to_arrow_reader(CHUNK_ROWS):
        yield {name: batch[name].to_numpy() for name in batch.schema.names}

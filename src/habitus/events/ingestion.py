"""Sorts a log into a store."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from habitus.errors import HabitusError
from habitus.events.columns import Roles
from habitus.events.rows import check_rows
from habitus.events.sql import Connection, connect, one_row, reading
from habitus.events.store import CHUNK_ROWS, LABELS, SNAPSHOT_ACTION, STORE_FORMAT, Store
from habitus.events.tables import Table, open_tables, user_type
from habitus.outputs import PathLike

# Far above real use. More than this is an id column in the wrong role.
MOST_NAMES = {"source": 256, "action": 10_000}


def ingest(
    log: Any,
    output: PathLike,
    *,
    columns: Mapping[str, str] | None = None,
    time_format: str | None = None,
    skip_bad_rows: bool = False,
    snapshot: Any = None,
) -> Store:
    """Reads a log into a store at `output`, in bounded memory.

    Args:
        log: A file, glob, folder or data frame, or a list of them.
        columns: The column for a role, where its name is unusual: `{"user": "device"}`.
        time_format: A strptime pattern or an epoch unit, where the times are ambiguous.
        skip_bad_rows: Count and leave out unusable rows, instead of refusing the log.
        snapshot: A table of what each `user` had installed (`item`) at some `time`. Its rows
            are stored as events with the action "snapshot".
    """
    if any(map(STORE_FORMAT.describes, log if isinstance(log, list | tuple) else [log])):
        raise HabitusError("A store cannot be ingested or joined to others. Give the log's files.")
    roles = Roles(("user", "time"), (*LABELS, "value"), columns or {})
    with (
        STORE_FORMAT.write(Path(output)) as (folder, manifest),
        connect(spill_beside=folder.parent) as db,
    ):
        tables = open_tables(db, log, roles)
        if tables and snapshot is not None:
            tables += _open_snapshots(db, snapshot, columns or {})
        rows = check_rows(db, tables, time_format, skip_bad_rows) if tables else None
        if not rows or not rows.count:
            raise HabitusError("The log has no events.")
        with reading(", ".join(table.name for table in tables[:3])):
            dtypes: dict[str, np.dtype[Any]] = {"time": np.dtype(np.int64)}
            for label in LABELS:
                if label in rows.roles:
                    dtypes[label] = np.min_scalar_type(_write_names(db, label, folder))
            if "value" in rows.roles:
                dtypes["value"] = np.dtype(np.float32)
            _write_users(db, tables, folder)
            duplicates = _write_columns(_sorted_events(db, dtypes), dtypes, rows.count, folder)
            span = one_row(db, "SELECT min(first_time), max(last_time) FROM user_codes")
        manifest["first_time"], manifest["last_time"] = span
        manifest["reading"] = {
            "rows_read": rows.count + rows.skipped,
            "rows_skipped": rows.skipped,
            "duplicates": duplicates,
            "columns": {
                role: " | ".join(sorted({t.columns[role] for t in tables if role in t.columns}))
                for role in rows.roles
            },
            "unused_columns": sorted({name for table in tables for name in table.unused}),
        }
    return Store(output)


def _open_snapshots(db: Connection, snapshot: Any, columns: Mapping[str, str]) -> Iterator[Table]:
    roles = Roles(("user", "time", "item"), ("category",), named={}, likely=columns)
    for table in open_tables(db, snapshot, roles, prefix="snapshot"):
        events = f"{table.relation}_events"
        action = f"'{SNAPSHOT_ACTION}' AS action"
        db.execute(f"CREATE VIEW {events} AS SELECT *, {action} FROM {table.relation}")
        types, named = table.types | {"action": "VARCHAR"}, table.columns | {"action": "action"}
        yield replace(table, relation=events, types=types, columns=named)


def _write_names(db: Connection, label: str, folder: Path) -> int:
    # Codes follow the names' order, so they sort alike whatever else the log holds.
    db.execute(
        f"CREATE TABLE {label}_codes AS SELECT *, row_number() OVER (ORDER BY name)::INT AS code "
        f'FROM (SELECT "{label}" AS name, count(*) AS events FROM checked GROUP BY ALL) '
        "WHERE name IS NOT NULL"
    )
    (count,) = one_row(db, f"SELECT count(*) FROM {label}_codes")
    if count > MOST_NAMES.get(label, count):
        raise HabitusError(
            f"The {label} column has {count:,} different values, and the limit is "
            f"{MOST_NAMES[label]:,}. Name another with --column {label}=NAME, or leave it out "
            f"with --column {label}="
        )
    _write_query(db, f"SELECT name, events FROM {label}_codes ORDER BY code", folder / label)
    return count


def _write_users(db: Connection, tables: list[Table], folder: Path) -> None:
    # By length and then text: whole numbers come out in order, whichever type they came in.
    db.execute(
        "CREATE TABLE user_codes AS "
        "SELECT *, row_number() OVER (ORDER BY strlen(key), key)::INT AS code FROM ("
        'SELECT "user" AS key, count(*) AS events, min("time") AS first_time, '
        'max("time") AS last_time FROM checked GROUP BY ALL)'
    )
    given = f'key::{user_type(db, tables, "user_codes")} AS "user"'
    _write_query(db, f"SELECT {given}, key FROM user_codes ORDER BY code", folder / "users")
    events = db.execute("SELECT events FROM user_codes ORDER BY code").fetchnumpy()["events"]
    np.save(folder / "offsets.npy", np.concatenate([[0], np.cumsum(events)]))


def _write_query(db: Connection, query: str, stem: Path) -> None:
    batches = db.sql(query).to_arrow_reader(CHUNK_ROWS)
    with pa.ipc.new_file(stem.with_suffix(".arrow"), batches.schema) as writer:
        for batch in batches:
            writer.write(batch)


def _sorted_events(db: Connection, dtypes: Mapping[str, np.dtype[Any]]) -> pa.RecordBatchReader:
    # Every column is a sort key, so the order of the input's rows leaves no trace.
    cells = ['user_codes.code AS "user"', 'checked."time"']
    joins = ['JOIN user_codes ON checked."user" = user_codes.key']
    for label in LABELS:
        if label in dtypes:
            narrow = {1: "UTINYINT", 2: "USMALLINT", 4: "UINTEGER"}[dtypes[label].itemsize]
            cells.append(f'coalesce({label}_codes.code, 0)::{narrow} AS "{label}"')
            joins.append(f'LEFT JOIN {label}_codes ON checked."{label}" = {label}_codes.name')
    if "value" in dtypes:
        finite = "CASE WHEN isfinite(value) THEN try_cast(value AS FLOAT) END"
        cells.append(f"coalesce({finite}, 'nan'::FLOAT) AS value")
    # Without statistics on files, the planner might hash the log instead of the codes.
    db.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    query = f"SELECT {', '.join(cells)} FROM checked {' '.join(joins)} ORDER BY ALL"
    return db.sql(query).to_arrow_reader(CHUNK_ROWS)


def _write_columns(
    batches: Iterable[pa.RecordBatch], dtypes: Mapping[str, np.dtype[Any]], rows: int, folder: Path
) -> int:
    """Streams each column to a .npy file, and returns how many rows repeat the one before."""
    duplicates, written = 0, 0
    last: dict[str, np.ndarray] = {}
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / f"{name}.npy").open("wb")) for name in dtypes}
        for name, file in files.items():
            header = {"descr": dtypes[name].str, "fortran_order": False, "shape": (rows,)}
            np.lib.format.write_array_header_1_0(file, header)
        for batch in batches:
            repeats: Any = True
            for name in batch.schema.names:
                column = batch[name].to_numpy()
                if name in files:
                    files[name].write(column.data)
                bits = column.view(f"u{column.itemsize}")  # as bits, NaN equals NaN
                joined = np.concatenate([last.get(name, bits[:0]), bits])
                repeats &= joined[1:] == joined[:-1]
                last[name] = joined[-1:]
            duplicates += int(repeats.sum())
            written += len(batch)
    if written != rows:
        raise HabitusError("The log changed while it was being read. Try again.")
    return duplicates

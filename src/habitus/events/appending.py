"""Adds events to a store, at a cost that follows their number and not the store's size."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from habitus.errors import HabitusError
from habitus.events.merging import merge
from habitus.events.parts import (
    APPENDED,
    CHUNK_ROWS,
    LABELS,
    MOST_NAMES,
    STORE_FORMAT,
    Part,
    check_name_count,
)
from habitus.events.ranges import expand_ranges, first_row_from, in_chunks
from habitus.events.rows import Rows
from habitus.events.sorting import STORED_VALUE, write_part
from habitus.events.sql import Connection, one_row, sql_type_of
from habitus.events.store import Store
from habitus.events.tables import Table
from habitus.progress import console
from habitus.staging import staged

# Parts are merged for good beyond these, so that the cost of that is spread over many appends.
MOST_PARTS, MOST_APPENDED_SHARE = 64, 0.5
# Real repeats, such as two launches in a second, are few. More than this is an overlapping export.
SUSPECT_SHARE, SUSPECT_ROWS = 0.25, 50
KEYS = ", ".join(f'"{role}"' for role in ("user", "time", *LABELS, "value"))


def append_part(
    db: Connection, tables: list[Table], rows: Rows, store: Store, overlap: str | None
) -> dict[str, int]:
    """Returns what became of the rows."""
    fresh = _fresh_rows(db, tables, rows, store, overlap) if rows.count else 0
    if fresh:
        if lacking := sorted(set(store.parts[0].arrays) - {"offsets", *rows.roles}):
            console.print(
                f"The new events have no {' or '.join(lacking)} column, as the store has."
            )
        for label in MOST_NAMES.keys() & rows.roles:
            new = db.sql(
                f'SELECT DISTINCT "{label}" FROM checked WHERE "{label}" IS NOT NULL'
            ).fetchall()
            old = (name for part in store.parts for name in part.names(label).to_pylist())
            check_name_count(label, len({*old, *(name for (name,) in new)}))
        # A part that is not yet in the manifest is no part of the store, and is written over.
        place = store.folder / APPENDED / str(len(store.parts) - 1)
        shutil.rmtree(place, ignore_errors=True)
        with STORE_FORMAT.write(place) as (folder, manifest):
            id_type = sql_type_of(db, store.parts[0].tables["users"]["user"].type)
            manifest |= write_part(db, tables, rows, folder, id_type)
        _commit(store, Part.open(place))
    return {
        "rows_read": rows.count + rows.skipped,
        "rows_skipped": rows.skipped,
        "already_in_store": rows.count - fresh,
        "appended": fresh,
    }


def _commit(store: Store, new: Part) -> None:
    first, *later = parts = [*store.parts, new]
    if len(later) > MOST_PARTS or sum(map(len, later)) > MOST_APPENDED_SHARE * len(first):
        with STORE_FORMAT.write(store.folder) as (folder, manifest):
            manifest |= merge(parts, folder)
        return
    # Staged among the parts, where a kill leaves nothing that could be taken for the user's.
    with staged(store.folder / APPENDED / STORE_FORMAT.manifest) as file:
        file.write_text(
            json.dumps(first.manifest | {"appended": len(later)}, indent=2), encoding="utf-8"
        )
    (store.folder / APPENDED / STORE_FORMAT.manifest).replace(store.folder / STORE_FORMAT.manifest)


def _fresh_rows(
    db: Connection, tables: list[Table], rows: Rows, store: Store, overlap: str | None
) -> int:
    """Narrows the view `checked` to the rows that the store does not have yet, and counts them."""
    cells = ", ".join([
        '"user", "time"',
        *(f'"{n}"' if n in rows.roles else f'NULL::VARCHAR AS "{n}"' for n in LABELS),
        f"{STORED_VALUE} AS value" if "value" in rows.roles else "'nan'::FLOAT AS value",
    ])  # fmt: skip
    db.execute(f"CREATE TABLE new AS SELECT input, {cells} FROM checked")
    db.execute(f"CREATE TABLE old AS SELECT {KEYS} FROM new LIMIT 0")
    for part in store.parts:
        _add_concurrent_rows(db, part)
    same = " AND ".join(f"a.{key} IS NOT DISTINCT FROM b.{key}" for key in KEYS.split(", "))
    known = dict(db.execute(
        f"SELECT input, sum(least(a.n, b.n)) FROM (SELECT *, count(*) AS n FROM "
        '(FROM new SEMI JOIN old USING ("user", "time")) GROUP BY ALL) a '
        f"JOIN (SELECT *, count(*) AS n FROM old GROUP BY ALL) b ON {same} GROUP BY input"
    ).fetchall())  # fmt: skip
    repeated = []
    for n, count in db.execute(
        "SELECT input, count(*) FROM new GROUP BY ALL ORDER BY ALL"
    ).fetchall():
        if known.get(n, 0) == count and overlap != "keep":
            console.print(f"{tables[n].name} is already in the store.")
            repeated.append(n)
        elif known.get(n, 0) >= max(SUSPECT_ROWS, SUSPECT_SHARE * count) and not overlap:
            raise HabitusError(
                f"{known[n]:,} of the {count:,} rows of {tables[n].name} are already in the store. "
                "If the exports overlap, pass --overlap skip; if these are real repeats, "
                "--overlap keep."
            )
        elif known.get(n) and not overlap:
            console.print(
                f"{known[n]:,} rows of {tables[n].name} equal events in the store, and are kept as "
                "repeats. For exports that overlap, pass --overlap skip."
            )
    fresh = f"SELECT {KEYS} FROM new WHERE input NOT IN ({', '.join(map(str, [-1, *repeated]))})"
    if overlap == "skip":
        fresh += " EXCEPT ALL FROM old"
    db.execute(f"CREATE OR REPLACE VIEW checked AS {fresh}")
    return one_row(db, "SELECT count(*) FROM checked")[0]


def _add_concurrent_rows(db: Connection, part: Part) -> None:
    """Adds to `old` the part's events that have the user and the time of some new one."""
    moments = db.sql(
        f'SELECT DISTINCT "user", "time" FROM new WHERE "time" BETWEEN '
        f"{part.manifest['first_time']} AND {part.manifest['last_time']}"
    ).to_arrow_table()
    if not len(moments):
        return
    users = pc.index_in(moments["user"], part.tables["users"]["key"])
    moments, users = moments.filter(users.is_valid()), users.drop_null().to_numpy()
    offsets, time, times = part.arrays["offsets"], part.arrays["time"], moments["time"].to_numpy()
    starts = first_row_from(time, offsets[users], offsets[users + 1], times)
    lengths = first_row_from(time, starts, offsets[users + 1], times + 1) - starts
    for some in in_chunks(lengths, CHUNK_ROWS):
        rows = expand_ranges(starts[some], lengths[some])
        found = {
            "user": moments["user"][some].take(
                np.repeat(np.arange(len(starts[some])), lengths[some])
            ),
            "time": time[rows],
        }
        for label in LABELS:
            codes = part.column(label)[rows].astype(np.int64)
            found[label] = part.names(label).take(pa.array(codes - 1, mask=codes == 0))
        db.register("found", pa.table(found | {"value": part.column("value")[rows]}))
        db.execute("INSERT INTO old FROM found")

"""Reads a log into a store."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack

from habitus.errors import HabitusError
from habitus.events.appending import append_part
from habitus.events.cells import label_text
from habitus.events.columns import Roles
from habitus.events.logs import ReadOptions, check_options
from habitus.events.parts import LABELS, STORE_FORMAT
from habitus.events.rows import Rows, check_rows
from habitus.events.sorting import write_part
from habitus.events.sql import Connection, connect, first_row, union
from habitus.events.store import SNAPSHOT_ACTION, Store
from habitus.events.tables import Table, open_tables
from habitus.outputs import PathLike
from habitus.staging import only_writer, scratch_beside

NO_EVENTS = "The log has no events."


def ingest(
    log: Any,
    output: PathLike,
    *,
    append: bool = False,
    overlap: Literal["keep", "skip"] | str | None = None,
    **options: Unpack[ReadOptions],
) -> Store:
    """Reads a log into a store at `output`, in bounded memory.

    Args:
        log: A file, glob, folder or data frame; a list of them; or a mapping from source to them.
        append: Add to the store, if there is one. A file that is already in it is passed over.
        overlap: For a file that is mostly in the store already: "keep" or "skip" those rows.
        options: See `ReadOptions`.
    """
    check_options(options)
    refuse_stores(log)
    if overlap not in (None, "keep", "skip") or (overlap and not append):
        raise HabitusError("--overlap is keep or skip, and goes with --append.")
    target = Path(output)
    with claimed(target, append) as scratch, connect(scratch) as db:
        if append and STORE_FORMAT.describes(target):
            earlier = Store(target)
            known = earlier.parts[0].manifest["reading"]["columns"]
            tables, rows = _read(db, log, options, known)
            added = append_part(db, tables, rows, earlier, overlap)
            store = Store(target)
            store.last_append = added
            return store
        tables, rows = _read(db, log, options, {})
        if not rows.count:
            raise HabitusError(NO_EVENTS)
        with STORE_FORMAT.write(target) as (folder, manifest):
            manifest |= write_part(db, tables, rows, folder)
        return Store(target)


def refuse_stores(log: Any) -> None:
    if any(map(STORE_FORMAT.describes, log if isinstance(log, list | tuple) else [log])):
        raise HabitusError("A store cannot be ingested or joined to others. Give the log's files.")


@contextmanager
def claimed(target: Path, append: bool = False) -> Iterator[Path]:
    """Waits for any other writer of the store at `target`, and yields a scratch folder."""
    STORE_FORMAT.check_replaceable(target)
    turn = only_writer(target) if append or STORE_FORMAT.describes(target) else nullcontext()
    with turn, scratch_beside(target.resolve()) as scratch:
        yield scratch


def _read(
    db: Connection, log: Any, options: ReadOptions, likely: Mapping[str, str]
) -> tuple[list[Table], Rows]:
    columns, encoding = options.get("columns") or {}, options.get("encoding")
    tables = open_tables(
        db, log, Roles(("user", "time"), (*LABELS, "value"), columns, likely), encoding
    )
    if options.get("snapshot") is not None:
        tables += _open_snapshots(db, options["snapshot"], columns, encoding)
    if not tables:
        return tables, Rows([], 0, 0)
    if options.get("categories") is not None:
        _open_categories(db, options["categories"], columns, encoding)
        tables = [_with_categories(db, table) for table in tables]
    return tables, check_rows(
        db, tables, options.get("time_format"), bool(options.get("skip_bad_rows"))
    )


def _open_snapshots(
    db: Connection, snapshot: Any, columns: Mapping[str, str], encoding: str | None
) -> Iterator[Table]:
    roles = Roles(("user", "time", "item"), ("category",), named={}, likely=columns)
    for table in open_tables(db, snapshot, roles, encoding, prefix="snapshot"):
        yield _with_column(db, table, "action", f"'{SNAPSHOT_ACTION}'")


def _open_categories(
    db: Connection, given: Any, columns: Mapping[str, str], encoding: str | None
) -> None:
    tables = open_tables(
        db, given, Roles(("item", "category"), (), {}, columns), encoding, "categories"
    )
    if not tables:
        raise HabitusError("The table of categories is empty.")
    selects = [
        f"SELECT {label_text('item', t.types['item'])} AS name, "
        f"{label_text('category', t.types['category'])} AS kind FROM {t.relation}"
        for t in tables
    ]
    db.execute(
        f"CREATE TABLE categories AS SELECT name, min(kind) AS kind, max(kind) AS other "
        f"FROM ({union(selects)}) WHERE name IS NOT NULL GROUP BY name"
    )
    if clash := first_row(db, "categories", "kind <> other"):
        item, *kinds = clash
        raise HabitusError(
            f"{tables[0].name} puts the item {item!r} in both {kinds[0]!r} and {kinds[1]!r}. "
            "Give one category for each item."
        )


def _with_categories(db: Connection, table: Table) -> Table:
    """An event's own category, if it has one, stands."""
    if "item" not in table.types:
        return table
    own = label_text("category", table.types["category"]) if "category" in table.types else "NULL"
    join = f"LEFT JOIN categories ON categories.name = {label_text('item', table.types['item'])}"
    return _with_column(db, table, "category", f"coalesce({own}, categories.kind)", join)


def _with_column(db: Connection, table: Table, role: str, cell: str, join: str = "") -> Table:
    relation, kept = (
        f"{table.relation}_{role}",
        ", ".join(f'"{r}"' for r in table.types if r != role),
    )
    db.execute(
        f'CREATE VIEW {relation} AS SELECT {kept}, {cell} AS "{role}" FROM {table.relation} {join}'
    )
    types, columns = table.types | {role: "VARCHAR"}, {role: role} | table.columns
    return replace(table, relation=relation, types=types, columns=columns)

"""Takes a log in any form, wherever a store is needed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict, Unpack

from habitus.errors import HabitusError
from habitus.events.store import STORE_FORMAT, Store
from habitus.progress import console


class ReadOptions(TypedDict, total=False):
    """How to read a log that is not yet a store: see `ingest`."""

    columns: Mapping[str, str] | None
    time_format: str | None
    skip_bad_rows: bool
    snapshot: Any


@contextmanager
def open_log(log: Any, **options: Unpack[ReadOptions]) -> Iterator[Store]:
    """Yields the log as a store: itself if it is one, else a temporary one."""
    if unknown := options.keys() - ReadOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    if isinstance(log, list | tuple) and len(log) == 1:
        log = log[0]
    if isinstance(log, Store) or STORE_FORMAT.describes(log):
        if options.get("snapshot") is not None:
            raise HabitusError("A store is already made: give --snapshot to `ingest` instead.")
        yield log if isinstance(log, Store) else Store(log)
    else:
        # Imported here, so that working from a store needs no DuckDB.
        from habitus.events.ingestion import ingest

        with TemporaryDirectory(prefix="habitus-", ignore_cleanup_errors=True) as scratch:
            store = ingest(log, Path(scratch, "store"), **options)
            report_columns(store.manifest["reading"]["columns"])
            yield store


def report_columns(columns: Mapping[str, str]) -> None:
    if renamed := [f"{name!r} as {role}" for role, name in columns.items() if name != role]:
        console.print(f"Reading {', '.join(renamed)}")

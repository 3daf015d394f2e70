"""Takes a log in any form, wherever a store is needed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol, TypedDict, Unpack

from habitus.errors import HabitusError
from habitus.outputs import PathLike
from habitus.progress import console
from habitus.staging import clear_temporary_folders, temporary_folder
from habitus.store.parts import STORE_FORMAT
from habitus.store.store import Store


class DataFrame(Protocol):
    """A pandas, Polars or Arrow table."""

    @property
    def columns(self) -> object: ...


class ArrowStream(Protocol):
    """A source of Arrow batches, such as a reader or the result of a query."""

    def __arrow_c_stream__(self) -> object: ...


# One table: a file, a glob or a folder of files, or a table in memory.
type TableLike = PathLike | DataFrame | ArrowStream
# Events: a store, a table, several tables, or a mapping from a source's name to its tables.
type Log = Store | TableLike | Sequence[Log] | Mapping[str, Log]
# Some users: their ids, or a table with a column of them.
type Users = TableLike | Collection[str | int | float]


class ReadOptions(TypedDict, total=False):
    """How to read a log that is not yet a store."""

    columns: Mapping[str, str] | None  # for a role with an unusual name: {"user": "device"}
    time_format: str | None  # a strptime pattern or an epoch unit, where times are ambiguous
    encoding: str | None  # of text files that are not UTF-8
    skip_bad_rows: bool  # count and leave out unusable rows, instead of refusing the log
    overlap: str | None  # "keep" or "skip" the rows that two files, or a file and the store, share
    has_items: bool  # so an `app_id` is the item even if it never changes; a model says so itself
    categories: TableLike | None  # a table of `item` and `category`
    snapshot: TableLike | None  # what each `user` had installed (`item`) at some `time`


def check_options(options: ReadOptions) -> None:
    if unknown := options.keys() - ReadOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")


@contextmanager
def open_log(log: Log, **options: Unpack[ReadOptions]) -> Iterator[Store]:
    """Yields the log as a store: itself if it is one, else a temporary one."""
    check_options(options)
    if isinstance(log, list | tuple) and len(log) == 1:
        log = log[0]
    if isinstance(log, Store) or STORE_FORMAT.describes(log):
        for name in ("snapshot", "categories"):
            if options.get(name) is not None:
                raise HabitusError(f"A store is already made: give --{name} to `ingest` instead.")
        clear_temporary_folders()
        yield log if isinstance(log, Store) else Store(str(log))
    else:
        # Imported here, so that working from a store needs no DuckDB.
        from habitus.io.ingestion.ingest import ingest

        with temporary_folder() as scratch:
            store = ingest(log, scratch / "store", **options)
            report_columns(store.reading["columns"])
            yield store


def report_columns(columns: Mapping[str, str]) -> None:
    if renamed := [f"{name!r} as {role}" for role, name in columns.items() if name != role]:
        console.print(f"Reading {', '.join(renamed)}")

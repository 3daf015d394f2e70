"""The DuckDB connection, and the SQL that turns ids and numbers of any type into one form."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from habitus.errors import HabitusError

Connection = duckdb.DuckDBPyConnection
FRACTIONAL_TYPES = ("FLOAT", "DOUBLE", "DECIMAL")


@contextmanager
def connect(spill_beside: Path | None = None) -> Iterator[Connection]:
    """A connection with bounded memory, in UTC, that downloads nothing."""
    with TemporaryDirectory(prefix=".habitus-", dir=spill_beside) as spill:
        settings: dict[str, Any] = {"temp_directory": spill, "autoinstall_known_extensions": False}
        with duckdb.connect(config=settings) as db:
            # DuckDB's need grows with its threads; 8 are as many as a disk can feed.
            threads = min(one_row(db, "SELECT current_setting('threads')")[0], 8)
            db.execute(f"SET threads = {threads}; SET memory_limit = '{max(threads, 2) * 500}MB'")
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield db
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C
                    raise KeyboardInterrupt from None
                raise


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns DuckDB's complaints about an input into one message."""
    try:
        yield
    except duckdb.Error as error:
        cause = re.split(r"\n\s*(?:Possible|The search space|Try |LINE \d|file =)", str(error))[0]
        cause = " ".join(cause.split()).removeprefix("Invalid Input Error: ")[:400]
        if re.search("unicode|utf-?8", cause, re.IGNORECASE):
            cause = "it is not UTF-8 text. Save it as UTF-8."
        elif "Error when sniffing" in cause:
            cause = "it is not CSV throughout. Look for mixed line endings or an unclosed quote."
        raise HabitusError(f"Cannot read {name}: {cause}") from error


def one_row(db: Connection, query: str) -> tuple[Any, ...]:
    return db.execute(query).fetchall()[0]


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def id_text(column: str, sql_type: str) -> str:
    """An id as text, so that 42, 42.0 and '42' are one id. Empty text and NaN are missing."""
    if sql_type.startswith(FRACTIONAL_TYPES):
        return (
            f"CASE WHEN NOT isfinite({column}) THEN NULL WHEN {column} = trunc({column}) "
            f"THEN try_cast({column} AS HUGEINT)::VARCHAR ELSE {column}::VARCHAR END"
        )
    return f"{column}::VARCHAR" if "INT" in sql_type else f"nullif({column}::VARCHAR, '')"


def label_text(column: str, sql_type: str) -> str:
    """As `id_text`, with one form for each accented letter, and '42.0' as 42.

    That is how pandas saves a column of whole numbers that has nulls.
    """
    text = id_text(column, sql_type)
    if sql_type != "VARCHAR":
        return text
    whole = rf"CASE WHEN suffix({column}, '.0') THEN regexp_full_match({column}, '-?\d+\.0') END"
    return f"CASE WHEN {whole} THEN {column}[:-3] ELSE nfc_normalize({text}) END"


def number(column: str, sql_type: str) -> str:
    """A number: NaN where it is missing, NULL where it cannot be read."""
    read = f"try_cast({column} AS DOUBLE)"
    if sql_type == "VARCHAR":
        # 12,5 has a decimal comma; 1,250 could be either and stays unreadable.
        comma = (
            rf"CASE WHEN NOT regexp_full_match({column}, '-?[1-9]\d{{0,2}},\d{{3}}') "
            f"THEN try_cast(replace({column}, ',', '.') AS DOUBLE) END"
        )
        blank = f"lower({column}) IN ('', '-', 'na', 'n/a', '#n/a', 'null', 'none', '\\n')"
        read = f"coalesce({read}, CASE WHEN {blank} THEN 'nan'::DOUBLE END, {comma})"
    return f"CASE WHEN {column} IS NULL THEN 'nan'::DOUBLE ELSE {read} END"

"""Decides what a profile's column holds, the same whether or not its file's format has types."""

import re
from contextlib import suppress
from statistics import mode

import pyarrow as pa
import pyarrow.compute as pc

from habitus.errors import HabitusError
from habitus.events.cells import BLANKS, label_text, number
from habitus.events.instants import DATE_SECONDS, compact_format
from habitus.events.sql import Connection, one_row, sql_type_of
from habitus.events.tables import Table
from habitus.events.times import EARLIEST, LATEST, SPREADSHEET_1970, SPREADSHEET_2100, time_readers
from habitus.progress import console

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"((19|20)\d\d-[01]\d$|\d{{4}}([-/.])\d\d?\3\d\d?|\d\d?([-/.])\d\d?\4\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{MONTH}[ -]\d\d(\d\d)?|{MONTH} \d\d?, \d{{4}})(?![\d.])",
    re.IGNORECASE,
)
# Numbers are dates only under a name that says so.
DATED_NAME = re.compile(
    r"(?<!up)date|time(stamp)?$|[_ ](at|on|ts|dt|ms)$|^(dt|ds)$|seen|since$|cutoff|snapshot|birth"
    r"|month$|sign_?up|joined|created|updated|last_?(login|active|visit)",
    re.IGNORECASE,
)
MOSTLY, MANY_NUMBERS, PEEKED_ROWS = 0.9, 32, 5000


def holds_dates(cells: pa.Array | pa.ChunkedArray, name: str) -> bool:
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return True
    is_text = cells.type in (pa.string(), pa.large_string())
    if not is_text and not DATED_NAME.search(name):
        return False
    texts = _some(cells)
    dated = [text for text in texts if DATE.match(text) or _number_format(text, name) is not None]
    return 2 * len(dated) > len(texts)


def _some(cells: pa.Array | pa.ChunkedArray) -> list[str]:
    """As text, without blanks, words or zeros."""
    texts = (str(cell) for cell in cells.drop_null().slice(0, PEEKED_ROWS).to_pylist())
    return [text.removesuffix(".0") for text in texts if re.search("[1-9]", text)]


def _number_format(text: str, name: str) -> str | None:
    """For a number that is a date: its --time-format, or '' if it needs none."""
    if not re.fullmatch(r"\d+(\.\d+)?", text) or not DATED_NAME.search(name):
        return None
    if re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])", text) and not name.lower().endswith("time"):
        return "%Y%m"
    if "date" in name.lower() and SPREADSHEET_1970 <= float(text) < SPREADSHEET_2100:
        return "spreadsheet"
    return "" if float(text) >= DATE_SECONDS or compact_format(float(text)) else None


def dates_in(
    db: Connection, cells: pa.Array, name: str, time_format: str | None
) -> pa.Array | None:
    """The column as times, read as a log's are, if it holds dates."""
    if not holds_dates(cells, name):
        return None
    time_format = mode(_number_format(text, name) for text in _some(cells) or [""]) or time_format
    if pa.types.is_floating(cells.type) and time_format == "%Y%m":
        cells = cells.cast(pa.int64(), safe=False)
    db.register("cells", pa.table({"at": cells}))
    types = {"at": sql_type_of(db, cells.type)}
    table = Table(f"the column {name!r}", "cells", types, None, {"at": name}, [], None)
    (reader,) = time_readers(db, [table], "at", time_format)
    db.execute(
        'CREATE OR REPLACE TABLE times AS SELECT "at"::VARCHAR AS text, CASE WHEN x BETWEEN '
        f"{EARLIEST} AND {LATEST} THEN x END AS x FROM (SELECT *, {reader} AS x FROM cells)"
    )
    unread, example = one_row(
        db, f"SELECT count(*), max(text) FROM times WHERE x IS NULL AND lower(text) NOT IN {BLANKS}"
    )
    if unread and DATE.match(example) and unread > one_row(db, "SELECT count(x) FROM times")[0]:
        raise HabitusError(
            f"Cannot read the dates in {name!r}, such as {example[:40]!r}. Write them like "
            "2023-07-20, or give their spelling with --time-format."
        )
    if unread:
        console.print(f"{unread:,} cells of {name!r}, such as {example[:40]!r}, count as missing.")
    times = db.sql("SELECT x FROM times").to_arrow_table().column(0).combine_chunks()
    return times.cast(pa.timestamp("us", "UTC"))


def number_or_text(db: Connection, cells: pa.Array, name: str) -> pa.Array:
    with suppress(pa.ArrowException):  # plain numbers, of which there may be thousands of columns
        numbers = cells.cast(pa.float64(), safe=False)
        return pc.if_else(pc.is_finite(numbers), numbers, None)
    db.register("cells", pa.table({"cell": cells}))
    text = label_text("cell", sql_type_of(db, cells.type))
    truth = f"CASE lower({text}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
    value = f"coalesce({number(db, 'cells', f'({text})', 'VARCHAR')}, {truth})"
    unread, read, levels, example = one_row(
        db,
        "SELECT count(*) - count(x), count(*) FILTER (isfinite(x)), count(DISTINCT x), min(text) "
        f"FILTER (x IS NULL) FROM (SELECT {value} AS x, {text} AS text FROM cells)",
    )
    # As categories, a measurement with a few words among its numbers would be lost.
    is_number = not unread or (levels > MANY_NUMBERS and read >= MOSTLY * (read + unread))
    if unread and is_number:
        console.print(f"{unread:,} cells of {name!r}, such as {example[:40]!r}, count as missing.")
    elif unread and read >= unread:
        console.print(f"{name!r} is read as text, since {example[:40]!r} is not a number.")
    cell = f"CASE WHEN isfinite({value}) THEN {value} END::DOUBLE" if is_number else text
    return db.sql(f"SELECT {cell} FROM cells").to_arrow_table().column(0).combine_chunks()

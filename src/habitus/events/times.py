"""Builds the SQL that reads a column of times, however they are typed or spelled."""

from collections.abc import Sequence

from habitus.errors import HabitusError
from habitus.events.instants import DAY, EPOCH_UNITS, compact_format, format_instant
from habitus.events.sql import Connection, literal, one_row, reading
from habitus.events.tables import Table

# The year comes first, and the only letters are T and an unambiguous zone: CST has three meanings.
ISO = r"^\d{4}[-/][^A-Za-z]*T?[^A-Za-z]*(Z|UTC|[A-Za-z]+/[\w/]+)?$"
YEAR_LAST = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}),?"
CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S %z")
DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
SPREADSHEET_1970, SPREADSHEET_2100 = 25_569, 73_051
# Years 1 to 9999, which Python can print.
EARLIEST, LATEST = -62_135_596_800 * 10**6, 253_402_300_799 * 10**6
SAMPLE_ROWS = 10_000


def time_readers(
    db: Connection, tables: Sequence[Table], role: str, time_format: str | None
) -> list[str]:
    """For each table, SQL for the role's microseconds: NULL where a time cannot be read."""
    column = f'"{role}"'
    spelled = [table for table in tables if table.types[role] == "VARCHAR"]
    order = _date_order(db, spelled, column) if spelled and not time_format else None
    readers = []
    for table in tables:
        if table.types[role].startswith(("TIMESTAMP", "DATE")):
            reader = f"epoch_us({column})"
        elif time_format:
            reader = _stated(db, column, time_format)
        elif table.types[role] == "VARCHAR":
            reordered = _year_last(column, order) if order else "NULL"
            numeric = _numeric(db, table, role)
            reader = f"coalesce({_iso(column)}, {numeric}, {reordered}, {_other(column)})"
        else:
            reader = _numeric(db, table, role)
        readers.append(reader)
    return readers


def _stated(db: Connection, column: str, time_format: str) -> str:
    if time_format in EPOCH_UNITS:
        return _scaled(column, EPOCH_UNITS[time_format][0])
    if time_format in ("days", "spreadsheet"):
        days = f"try_cast({column} AS DOUBLE) - {SPREADSHEET_1970 * (time_format != 'days')}"
        # To the millisecond: a fraction of a day holds no more.
        return f"try_cast(round(({days}) * {DAY // 1000}) * 1000 AS BIGINT)"
    if "%" not in time_format:
        raise HabitusError(
            f"--time-format takes a pattern such as '%d/%m/%Y %H:%M', or one of "
            f"{', '.join(EPOCH_UNITS)}, days, spreadsheet; not {time_format!r}."
        )
    with reading("--time-format"):
        db.execute(f"SELECT try_strptime('', {literal(time_format)})")
    return f"epoch_us(try_strptime({column}::VARCHAR, {literal(time_format)}))"


def _iso(text: str) -> str:
    # A cast to TIMESTAMP would drop the offset.
    return (
        f"CASE WHEN regexp_matches({text}, '{ISO}') "
        f"THEN epoch_us(try_cast({text} AS TIMESTAMPTZ)) END"
    )


def _other(text: str) -> str:
    formats = ", ".join(literal(date + clock) for date in DATES for clock in CLOCKS)
    # %Y would take 23 for the year 23.
    full_year = rf"regexp_matches({text}, '^(\d{{4}}\W|[\w ,-]*[A-Za-z][\w ,-]*\W\d{{4}})')"
    return f"CASE WHEN {full_year} THEN epoch_us(try_strptime({text}, [{formats}])) END"


def _year_last(column: str, order: str) -> str:
    text = f"regexp_replace({column}, '{YEAR_LAST}', '{order}')"
    return f"coalesce({_iso(text)}, {_other(text)})"


def _date_order(db: Connection, tables: Sequence[Table], column: str) -> str | None:
    """Decides from every row of every table whether the day or the month comes first."""
    day_first, month_first = r"\3-\2-\1", r"\3-\1-\2"
    rows = " UNION ALL ".join(
        f"SELECT {column} AS text FROM {t.relation} WHERE regexp_matches({column}, '{YEAR_LAST}')"
        for t in tables
    )
    first, second = (f"regexp_extract(text, '{YEAR_LAST}', {group})::INT" for group in (1, 2))
    only_day, only_month, either = one_row(
        db,
        "SELECT min(text) FILTER (a > 12 AND b <= 12), min(text) FILTER (b > 12 AND a <= 12), "
        "min(text) FILTER (a <> b AND a BETWEEN 1 AND 12 AND b BETWEEN 1 AND 12) "
        f"FROM (SELECT text, {first} AS a, {second} AS b FROM ({rows}))",
    )
    if only_day and only_month:
        raise HabitusError(
            f"The dates mix day first ({only_day!r}) and month first ({only_month!r}). "
            "Write them all one way."
        )
    if either and not (only_day or only_month):
        readings = (_year_last(literal(either), order) for order in (day_first, month_first))
        day, month = one_row(db, f"SELECT {', '.join(readings)}")
        if day is None or month is None:
            return None
        raise HabitusError(
            f"The dates in {tables[0].name} are ambiguous: {either!r} is {format_instant(day)} "
            f"with the day first, and {format_instant(month)} with the month first. "
            "Pass --time-format with a pattern such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'."
        )
    return month_first if only_month else day_first


def _numeric(db: Connection, table: Table, role: str) -> str:
    column = f'"{role}"'
    number = f"try_cast({column} AS DOUBLE)"
    with reading(table.name):
        low, middle, high = one_row(
            db,
            f"SELECT min(n), median(n), max(n) FROM "
            f"(SELECT {number} AS n FROM {table.relation} LIMIT {SAMPLE_ROWS}) WHERE isfinite(n)",
        )
    if middle is not None and (spelling := compact_format(middle)):
        return f"epoch_us(try_strptime(try_cast({column} AS BIGINT)::VARCHAR, '{spelling}'))"
    if middle is not None and low >= SPREADSHEET_1970 and high < SPREADSHEET_2100:
        raise HabitusError(
            f"The times in {table.name}, such as {middle:g}, could be a spreadsheet's day numbers "
            "or seconds. Pass --time-format spreadsheet or --time-format s."
        )
    units = " ".join(
        f"WHEN abs({number}) >= {least} AND abs({number}) < {most} "
        f"THEN {_scaled(column, nanoseconds)}"
        for nanoseconds, least, most in EPOCH_UNITS.values()
    )
    return f"CASE {units} END"


def _scaled(column: str, nanoseconds: int) -> str:
    if nanoseconds == 1:  # too many digits for a double
        return f"try_cast({column} AS BIGINT) // 1000"
    return f"try_cast(try_cast({column} AS DOUBLE) * {nanoseconds // 1000} AS BIGINT)"

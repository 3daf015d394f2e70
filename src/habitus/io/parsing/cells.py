"""The SQL that turns ids, names and numbers of any type or spelling into one form."""

from habitus.errors import HabitusError
from habitus.io.sql import FRACTIONAL_TYPES, Connection, first_row, id_text, one_row
from habitus.store.in_memory import INTEGRAL

BLANKS = (
    "('', '-', 'na', 'n/a', 'null', 'none', '\\n', '#n/a', '#div/0!', '#value!', '#ref!', '#num!')"
)
# What databases and spreadsheets write in place of an id. The words could be someone's name, so
# they are no id only among those that a machine made: numbers, or long codes.
NO_ID = "('', '\\N', 'NULL', '<NA>', '(not set)', '#N/A', '#REF!', '#VALUE!', '#DIV/0!', '#NAME?')"
PERHAPS_NO_ID = "('null', 'none', 'nan', 'na', 'n/a', 'undefined', 'total', 'grand total')"
ORNAMENTS = "[$€£¥ \xa0\u202f'']"
# A number with each decimal mark, and perhaps the other between its thousands.
SPELLINGS = {
    ".": r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d+)?",
    ",": r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d+)?",
}


def user_text(db: Connection, relation: str, column: str, sql_type: str, is_integer: bool) -> str:
    """Text stays as it is, but for what stands for no id, and for ids that are written like 42.0:
    those are integers if all are so written, or if ids are known to be numbers (`is_integer`)."""
    if sql_type != "VARCHAR":
        return id_text(column, sql_type)
    # A cheap test of the length spares most ids the rest.
    is_short, absent = f"strlen({column}) < 12", f"{column} IN {NO_ID}"
    doubtful = f"lower({column}) IN {PERHAPS_NO_ID}"
    if first_row(db, relation, f"CASE WHEN {is_short} THEN {doubtful} END", column):
        is_made = rf"regexp_full_match({column}, '-?(0|[1-9]\d*)(\.0)?|\S{{16,}}')"
        if not first_row(db, relation, f"NOT ({absent} OR {doubtful} OR {is_made})", column):
            absent = f"({absent} OR {doubtful})"
    integral = f"regexp_full_match({column}, '{INTEGRAL}')"
    text = column
    if is_integer or not first_row(db, relation, f"NOT ({absent} OR {integral})", column):
        text = (
            f"CASE WHEN suffix({column}, '.0') AND {integral} THEN {column}[:-3] ELSE {column} END"
        )
    return f"CASE WHEN NOT ({is_short} AND {absent}) THEN {text} END"


def name_text(column: str, sql_type: str) -> str:
    """As `id_text`, with one form for each accented letter, and '42.0' as 42."""
    text = id_text(column, sql_type)
    if sql_type != "VARCHAR":
        return text
    integral = (
        f"CASE WHEN suffix({column}, '.0') THEN regexp_full_match({column}, '{INTEGRAL}') END"
    )
    return (
        f"CASE WHEN {integral} THEN {column}[:-3] WHEN {column} <> '\\N' "
        f"THEN nfc_normalize({text}) END"
    )


def check_not_rounded(db: Connection, name: str, relation: str, column: str, sql_type: str) -> None:
    """Ids that have lost their last digits would merge different users or items."""
    if sql_type == "VARCHAR":
        scientific = rf"regexp_full_match({column}, '\d([.,]\d+)?[Ee]\+\d\d')"
        rounded = f"CASE WHEN contains({column}, '+') THEN {scientific} END"
    elif sql_type in FRACTIONAL_TYPES[:2]:
        exact = 2 ** (24 if sql_type == "FLOAT" else 53)
        rounded = f"isfinite({column}) AND abs({column}) > {exact}"
    else:
        return
    if example := first_row(db, relation, rounded, column):
        raise HabitusError(
            f"In {name}, the {column} id {example[0]} has been rounded, by a spreadsheet or as a "
            "float, so different ids may have become one. Export the column again as text."
        )


def number(db: Connection, relation: str, column: str, sql_type: str) -> str:
    """A number: NaN where it is missing, NULL where it cannot be read.

    The whole column settles the decimal mark. Where nothing does, 1,250 stays unreadable.
    """
    read = f"try_cast({column} AS DOUBLE)"
    if sql_type == "VARCHAR":
        blank = f"CASE WHEN lower({column}) IN {BLANKS} THEN 'nan'::DOUBLE END"
        if first_row(db, relation, f"{column} IS NOT NULL AND coalesce({read}, {blank}) IS NULL"):
            read = _with_separators(db, relation, column)
        read = f"coalesce({read}, {blank})"
    return f"CASE WHEN {column} IS NULL THEN 'nan'::DOUBLE ELSE {read} END"


def _with_separators(db: Connection, relation: str, column: str) -> str:
    bare = f"regexp_replace(replace({column}, '\N{MINUS SIGN}', '-'), '{ORNAMENTS}', '', 'g')"
    point, comma = (f"regexp_full_match({bare}, '{spelling}')" for spelling in SPELLINGS.values())
    with_point = f"try_cast(replace({bare}, ',', '') AS DOUBLE)"
    with_comma = f"try_cast(replace(replace({bare}, '.', ''), ',', '.') AS DOUBLE)"
    only = f"bool_or({point} AND NOT {comma}), bool_or({comma} AND NOT {point})"
    either = {(True, False): with_point, (False, True): with_comma}.get(
        one_row(db, f"SELECT {only} FROM {relation}"),
        f"CASE WHEN {with_point} = {with_comma} THEN {with_point} END",
    )
    return (
        f"CASE WHEN {point} AND {comma} THEN {either} WHEN {point} THEN {with_point} "
        f"WHEN {comma} THEN {with_comma} ELSE try_cast(replace({column}, ',', '.') AS DOUBLE) END"
    )

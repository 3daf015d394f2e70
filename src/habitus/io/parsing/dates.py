"""Tells whether a column with no role holds dates, from a look at its first cells."""

import re
from statistics import mode

import pyarrow as pa

from habitus.instants import DATE_SECONDS, SPREADSHEET_1970, SPREADSHEET_2100, compact_format

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"((19|20)\d\d-[01]\d$|\d{{4}}([-/.])\d\d?\3\d\d?|\d\d?([-/.])\d\d?\4\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{MONTH}[ -]\d\d(\d\d)?|{MONTH} \d\d?, \d{{4}})(?![\d.])",
    re.IGNORECASE,
)
# Numbers are dates only under a name that says so.
DATED_NAME = re.compile(
    r"(?<!up)date|time(stamp)?$|[_ ](at|on|ts|dt|ms)$|^(dt|ds|ts|day)$|seen|since$|cutoff"
    r"|snapshot|birth|month$|sign_?up|joined|created|updated|last_?(login|active|visit)",
    re.IGNORECASE,
)
PEEKED_ROWS = 5000


def holds_dates(cells: pa.Array | pa.ChunkedArray, name: str) -> bool:
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return True
    is_text = cells.type in (pa.string(), pa.large_string())
    if not is_text and not DATED_NAME.search(name):
        return False
    texts = _some(cells)
    dated = [text for text in texts if DATE.match(text) or _number_format(text, name) is not None]
    return 2 * len(dated) > len(texts)


def number_format(cells: pa.Array, name: str) -> str | None:
    """The --time-format of dates that are numbers, if they need one."""
    return mode(_number_format(text, name) for text in _some(cells) or [""]) or None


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

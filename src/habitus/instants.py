"""Instants. Inside Habitus they are int64 microseconds since 1970, in UTC."""

import re
from datetime import UTC, date, datetime, timedelta

import numpy as np

from habitus.errors import HabitusError

Instant = str | int | float | date | np.datetime64
Duration = str | timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
MICROSECOND = timedelta(microseconds=1)
NUMBER = re.compile(r"-?\d+(\.\d+)?")
DAY = 86_400_000_000
DURATION_UNITS = {
    name: seconds * 10**6
    for names, seconds in {
        "s sec seconds": 1, "min minutes": 60, "h hour hours": 3600, "d day days": 86_400,
        "w week weeks": 604_800,
    }.items()
    for name in names.split()
}  # fmt: skip
# Each unit's nanoseconds, and the magnitudes that are taken to be in it: 1973 to 2286, and for
# seconds anything smaller. The gaps keep a counter that runs across two ranges from being misread.
EPOCH_UNITS = {
    "s": (10**9, 0, 10**10),
    "ms": (10**6, 10**11, 10**13),
    "us": (10**3, 10**14, 10**16),
    "ns": (1, 10**17, 10**19),
}
# Seconds below the first may count from a log's own start; those above the second are dates.
COUNTER_SECONDS, DATE_SECONDS = 10**8, 5 * 10**8
SPREADSHEET_1970, SPREADSHEET_2100 = 25_569, 73_051  # a spreadsheet's numbers for those years
# Dates written as a number, such as 20230720, by their count of digits.
COMPACT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def compact_format(number: float) -> str | None:
    """The format of a number that looks like a date from 1990 to 2099."""
    digits = f"{number:.0f}"
    return COMPACT_FORMATS.get(len(digits)) if "1990" <= digits[:4] < "2100" else None


def parse_instant(instant: Instant) -> int:
    """Reads a cutoff: ISO text, a date or time object, or an epoch number."""
    text = str(instant).strip()
    try:
        if text[4:5] != "-" and NUMBER.fullmatch(text):
            return _parse_number(text)
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
        since = moment.astimezone(UTC) - EPOCH if moment.tzinfo else moment - NAIVE_EPOCH
    except (ValueError, OverflowError):
        raise HabitusError(
            f"Cannot read {text[:60]!r} as a time. Write it like 2023-07-20 or "
            "2023-07-20T08:00+08:00."
        ) from None
    # Quicker than dividing by a microsecond, and a request to the server has hundreds of these.
    return since.days * DAY + since.seconds * 10**6 + since.microseconds


def format_instant(microseconds: int) -> str:
    return (EPOCH + timedelta(microseconds=int(microseconds))).isoformat().replace("+00:00", "Z")


def parse_duration(duration: Duration, name: str) -> int:
    """Reads a length of time such as 7d, 36h or 1.5w, in microseconds."""
    if isinstance(duration, timedelta):
        length = duration // MICROSECOND
    else:
        found = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+)", str(duration).strip().lower())
        length = round(float(found[1]) * DURATION_UNITS.get(found[2], 0)) if found else 0
    if not 0 < length <= 100_000 * DAY:
        raise HabitusError(
            f"Cannot read {str(duration)!r} as the {name}. Write it like 7d, 36h, 90min or 2w."
        )
    return length


def format_days(days: float) -> str:
    """To three digits, in the largest unit that fits."""
    unit = next((u for u in ("d", "h", "min") if days * DAY >= DURATION_UNITS[u]), "s")
    return f"{float(f'{days * DAY / DURATION_UNITS[unit]:.3g}'):g}{unit}"


def _parse_number(text: str) -> int:
    if spelling := compact_format(float(text)):
        return parse_instant(datetime.strptime(text, spelling))
    integer, _, fraction = text.partition(".")
    for nanoseconds, low, high in EPOCH_UNITS.values():
        if low <= abs(int(integer)) < high:
            return int(integer + fraction) * nanoseconds // (1000 * 10 ** len(fraction))
    raise ValueError(text)

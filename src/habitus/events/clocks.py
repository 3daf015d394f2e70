"""Finds the time of an event where a table splits it into a date and a time of day."""

import re
from collections.abc import Callable

from habitus.errors import HabitusError
from habitus.events.columns import Roles, plain
from habitus.events.instants import COUNTER_SECONDS, NUMBER, compact_format
from habitus.events.scans import Scan
from habitus.events.sql import Connection, identifier

CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?([AP]M|Z|UTC|[-+][\d:]+)?", re.IGNORECASE)
CLOCK_NAMES = ("time", "timeofday", "clock", "hour")
HAS_CLOCK = re.compile(r"(?<![\d:+-])(?!0?0:00(:00)?(?!:))\d{1,2}:\d\d|^\d{10}")
PEEKED_ROWS = 1000


def settle_time(db: Connection, scan: Scan, roles: Roles, found: dict[str, int]) -> dict[str, int]:
    """From the columns that were `found` by name, those for `time` and perhaps `clock`."""
    names, chosen = [plain(header) for header in scan.headers], found["time"]
    free = [i for i in range(len(names)) if i not in found.values()]
    dates = [i for i in free if re.search("date|^day$", names[i].replace("update", ""))]
    is_date = "date" in names[chosen] or names[chosen] == "day"
    if "clock" in roles.named or not (dates or is_date):
        return {}

    def cells(place: int) -> list[str]:
        column = f"trim({identifier(scan.names[place])}::VARCHAR)"
        rows = db.execute(f"SELECT {column} FROM {scan.sql} LIMIT {PEEKED_ROWS}").fetchall()
        return [cell for (cell,) in rows if cell and cell != scan.headers[place]]

    def mostly(place: int, test: Callable[[str], object]) -> bool:
        passed = [bool(test(cell)) for cell in cells(place)]
        return 2 * sum(passed) > len(passed)

    if not is_date and mostly(chosen, CLOCK.fullmatch):
        dates = [i for i in dates if names[i].replace("date", "time") == names[chosen]] or dates
        if len(dates) == 1:
            return {"time": dates[0], "clock": chosen}
        raise _which(scan, chosen, dates[0], "is a time of day, and there are several dates")
    if not is_date:
        is_settled = "time" in roles.named or plain(roles.likely.get("time", "")) == names[chosen]
        dates = [i for i in dates if not mostly(i, lambda cell: _is_small(cell) and len(cell) < 5)]
        if dates and not is_settled and mostly(chosen, _is_small):
            raise _which(scan, chosen, dates[0], "holds small numbers, such as durations")
        return {}
    # An append reads its files as the store's were read.
    if (roles.likely.get("time") and "clock" not in roles.likely) or any(
        map(HAS_CLOCK.search, cells(chosen))
    ):
        return {}
    paired = [names[chosen].replace("date", part) for part in ("time", "hour")]
    for name in (*paired, *CLOCK_NAMES):
        for place in (i for i in free if names[i] == name):
            if mostly(place, CLOCK.fullmatch) or (
                name.endswith("hour") and mostly(place, _is_hour)
            ):
                return {"clock": place}
            if name == paired[0] and "time" not in roles.named and mostly(place, HAS_CLOCK.search):
                return {"time": place}
    return {}


def _is_small(cell: str) -> bool:
    return (
        bool(NUMBER.fullmatch(cell))
        and abs(float(cell)) < COUNTER_SECONDS
        and not compact_format(float(cell))
    )


def _is_hour(cell: str) -> bool:
    return cell.removesuffix(".0").isdecimal() and float(cell) < 24


def _which(scan: Scan, time: int, date: int, trouble: str) -> HabitusError:
    return HabitusError(
        f"In {scan.name}, {scan.headers[time]!r} {trouble}. Say which column has the time, as in "
        f"--column time={scan.headers[date]}; --column clock=NAME adds a time of day to a date."
    )

"""Finds the time of an event where a table splits it into a date and a time of day."""

import re
from collections.abc import Callable

import pyarrow as pa

from habitus.errors import HabitusError
from habitus.instants import COUNTER_SECONDS, NUMBER, compact_format
from habitus.io.columns import Roles, plain
from habitus.io.formats.scans import Scan
from habitus.io.parsing.dates import holds_dates
from habitus.io.sql import Connection, identifier

CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?([AP]M|Z|UTC|[-+][\d:]+)?", re.IGNORECASE)
CLOCK_NAMES = ("time", "timeofday", "clock", "hour")
# A time of day other than midnight, or an epoch number.
HAS_CLOCK = re.compile(r"(?<![\d:+-])(?!0?0:00(:00)?(?!:)|12:00(:00)? AM)\d{1,2}:\d\d|^\d{10}")
PEEKED_ROWS = 1000


def settle_time(db: Connection, scan: Scan, roles: Roles, found: dict[str, int]) -> dict[str, int]:
    """From the columns that were `found` by name, those for `time` and perhaps `clock`."""
    names, chosen = [plain(header) for header in scan.headers], found["time"]
    free = [i for i in range(len(names)) if i not in found.values()]
    is_date = "date" in names[chosen] or names[chosen] == "day"
    is_complete = not is_date and str(scan.types[chosen]).startswith("TIMESTAMP")
    if "clock" in roles.named or is_complete or not free:
        return {}
    texts = ", ".join(f"trim({identifier(name)}::VARCHAR)" for name in scan.names)
    top = db.sql(f"SELECT {texts} FROM {scan.sql} LIMIT {PEEKED_ROWS}").to_arrow_table()

    def cells(index: int) -> list[str]:
        return [cell for cell in top[index].to_pylist() if cell and cell != scan.headers[index]]

    def mostly(index: int, test: Callable[[str], object]) -> bool:
        passed = [bool(test(cell)) for cell in cells(index)]
        return 2 * sum(passed) > len(passed)

    if not is_date:
        is_settled = "time" in roles.named or plain(roles.likely.get("time", "")) == names[chosen]
        is_clock = mostly(chosen, CLOCK.fullmatch)
        if not is_clock and (is_settled or not mostly(chosen, _is_small)):
            return {}
        dates = [i for i in free if holds_dates(pa.array(cells(i), pa.string()), scan.headers[i])]
        paired = ["date", names[chosen].replace("time", "date")]
        dates = [i for i in dates if names[i] in paired] or dates
        if is_clock and len(dates) == 1:
            return {"time": dates[0], "clock": chosen}
        if dates:
            held = "times of day, beside several dates" if is_clock else "small numbers"
            raise HabitusError(
                f"In {scan.name}, {scan.headers[chosen]!r} holds {held}. Say which column has the "
                f"time, as in --column time={scan.headers[dates[0]]}; --column clock=NAME adds a "
                "time of day to a date."
            )
        return {}
    # An append reads its files as the store's were read.
    if (roles.likely.get("time") and "clock" not in roles.likely) or any(
        map(HAS_CLOCK.search, cells(chosen))
    ):
        return {}
    paired = [names[chosen].replace("date", part) for part in ("time", "hour")]
    for name in (*paired, *CLOCK_NAMES):
        for index in (i for i in free if names[i] == name):
            if mostly(index, CLOCK.fullmatch) or (
                name.endswith("hour") and mostly(index, _is_hour)
            ):
                return {"clock": index}
            if name == paired[0] and "time" not in roles.named and mostly(index, HAS_CLOCK.search):
                return {"time": index}
    return {}


def _is_small(cell: str) -> bool:
    return (
        bool(NUMBER.fullmatch(cell))
        and abs(float(cell)) < COUNTER_SECONDS
        and not compact_format(float(cell))
    )


def _is_hour(cell: str) -> bool:
    return cell.removesuffix(".0").isdecimal() and float(cell) < 24

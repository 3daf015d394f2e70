"""Logs that are written out event by event, around one cutoff."""

import pandas as pd

from habitus.instants import DAY

AT = pd.Timestamp("2023-07-20")
TICK = 1 / DAY  # a microsecond, in days


def log_of(*rows):
    """From (user, days after the cutoff, item, action). Two more events make the log long."""
    rows = [("early", -400, None, "open"), ("late", 30, None, "open"), *rows]
    log = pd.DataFrame(rows, columns=["user", "time", "item", "action"])
    return log.assign(time=AT + pd.to_timedelta((log.time * DAY).round().astype(int), "us"))

"""Logs that are written out event by event, around one cutoff."""

import pandas as pd

from habitus.instants import DAY
from habitus.tasks import make_task, open_context

AT = pd.Timestamp("2023-07-20")
TICK = 1 / DAY  # a microsecond, in days


def log_of(*rows):
    """From (user, days after the cutoff, item, action). Two more events make the log long."""
    rows = [("early", -400, None, "open"), ("late", 30, None, "open"), *rows]
    log = pd.DataFrame(rows, columns=["user", "time", "item", "action"])
    return log.assign(time=AT + pd.to_timedelta((log.time * DAY).round().astype(int), "us"))


def labels(log, task, **options):
    with open_context(log, [task], True, at=AT, **options) as context:
        rows = make_task(task, context).label_table(context.cutoff)
        users = context.users.ids(rows.users).to_pylist()
        if task.startswith("convert"):
            users = zip(
                users, context.store.names("item").take(rows.items - 1).to_pylist(), strict=True
            )
        return dict(zip(users, rows.labels.tolist(), strict=True))

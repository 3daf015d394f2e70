"""The logs and tasks of benchmarks/papers.py."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import duckdb
import pandas as pd
import pyarrow.parquet as pq
from logs import FOUR_LOGS, SPECS, Spec

import habitus

SIMULATED_LOG, SIMULATED_USERS, ITEMS_PER_FAMILY = "simulated", 30_000, 4
LOGS = [*FOUR_LOGS, SIMULATED_LOG]
SIMULATED = Spec(
    cutoff=datetime(2023, 7, 10),
    horizon_days=14,
    recent_days=180,
    item_sources=("gameapps",),
    attributes={"gender": ["female"], "age_band": ["under 18", "18-24"]},
)
# The attributes that a head is given: none that is a task, nor any that is known only later.
PROFILES = {
    "oulad": ["region", "imd_band", "disability"],
    "completejourney": ["home_ownership", "marital_status"],
    "stackexchange_travel": ["joined"],
    "online_retail": ["country"],
    SIMULATED_LOG: ["device", "region"],
}
# The items with the most positives in the poorer of the two label windows.
ITEMS = """
    WITH users AS (
        SELECT cutoff, item, user, max(time) FILTER (time < cutoff) AS used
        FROM read_parquet($events), (SELECT unnest($cutoffs) AS cutoff)
        WHERE source IN $sources AND item IS NOT NULL AND time < cutoff + $horizon
        GROUP BY ALL HAVING max(time) >= cutoff
    ), known AS (SELECT user, min(time) AS since FROM read_parquet($events) GROUP BY user),
    positives AS (
        SELECT item, cutoff, count(*) AS users FROM users JOIN known USING (user)
        WHERE since < cutoff AND if($is_return, used < cutoff - $horizon, used IS NULL) GROUP BY ALL
    )
    SELECT item FROM positives GROUP BY item HAVING count(*) = 2
    ORDER BY min(users) DESC, item LIMIT $count
"""


class Suite(NamedTuple):
    events: Path
    store: habitus.Store
    cutoffs: list[datetime]  # of the heads' training, and of the test
    tasks: list[str]
    options: dict


def open_suite(data, folder, log):
    source = folder / "log" if log == SIMULATED_LOG else data / log
    events, users, store = source / "events.parquet", source / "users.parquet", folder / "store"
    spec = SPECS.get(log, SIMULATED)
    if not store.exists():
        if log == SIMULATED_LOG:
            simulation = habitus.simulate(SIMULATED_USERS)
            source.mkdir(exist_ok=True)
            pq.write_table(simulation.events, events)
            pq.write_table(simulation.profile, users)
        habitus.ingest(events, store)
    cutoffs, tasks = [spec.cutoff_before(1), spec.cutoff], ["churn"]
    for family in sorted({"adopt", "return"} & set(spec.families)):
        given = {"events": str(events), "cutoffs": cutoffs, "horizon": spec.horizon}
        given |= {"sources": list(spec.item_sources), "is_return": family == "return"}
        items = duckdb.execute(ITEMS, given | {"count": ITEMS_PER_FAMILY}).fetchall()
        tasks += [f"{family}:{item}" for (item,) in items]
    for column, positive in spec.attributes.items():
        if not (file := folder / f"{column}.parquet").exists():
            known = pd.read_parquet(users).dropna(subset=column)
            known[["user"]].assign(label=known[column].isin(positive)).to_parquet(file)
        tasks.append(f"labels:{file}")
    days = f"{spec.horizon_days}d"
    options = {"at": spec.cutoff, "horizon": days, "lapse": days, "memory": "3650d"}
    options["passive"] = [""]  # in these tables any event is activity, a mailing too
    options["profile"] = pq.read_table(users, columns=["user", *PROFILES[log]])
    return Suite(events, habitus.Store(store), cutoffs, tasks, options)

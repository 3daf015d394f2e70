"""The logs and tasks of benchmarks/papers.py, and its `svd` baseline."""

import json
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer

import habitus

LOGS = ["oulad", "completejourney", "stackexchange_travel", "online_retail", "simulated"]
SIMULATED_USERS, ITEMS_PER_FAMILY = 8000, 4
SIMULATED = {
    "cutoff": "2023-07-10",
    "horizon_days": 14,
    "families": ["adopt", "return"],
    "item_sources": ["gameapps"],
    "attributes": {"gender": ["female"], "age_band": ["under 18", "18-24"]},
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


def open_suite(shared, folder, log):
    """The cutoff, horizon and attributes of a real log are the yardstick's."""
    folder.mkdir(exist_ok=True)
    data = folder if log == "simulated" else shared / "data" / log
    events, users, store = data / "events.parquet", data / "users.parquet", folder / "store"
    spec = SIMULATED if log == "simulated" else json.loads((data / "suite.json").read_text())
    if not store.exists():
        if log == "simulated":
            simulation = habitus.simulate(SIMULATED_USERS)
            pq.write_table(simulation.events, folder / events.name)
            pq.write_table(simulation.profile, folder / users.name)
        habitus.ingest(events, store)
    at, horizon = datetime.fromisoformat(spec["cutoff"]), timedelta(days=spec["horizon_days"])
    cutoffs, tasks = [at - horizon, at], ["churn"]
    for family in sorted({"adopt", "return"} & set(spec["families"])):
        given = {"events": str(events), "cutoffs": cutoffs, "horizon": horizon}
        given |= {"sources": spec["item_sources"], "is_return": family == "return"}
        items = duckdb.execute(ITEMS, given | {"count": ITEMS_PER_FAMILY}).fetchall()
        tasks += [f"{family}:{item}" for (item,) in items]
    for column, positive in spec.get("attributes", {}).items():
        if not (file := folder / f"{column}.parquet").exists():
            known = pd.read_parquet(users).dropna(subset=column)
            known[["user"]].assign(label=known[column].isin(positive)).to_parquet(file)
        tasks.append(f"labels:{file}")
    days = f"{horizon.days}d"
    options = {"at": at, "horizon": days, "lapse": days, "memory": "3650d"}
    options["passive"] = [""]  # in these tables any event is activity, a mailing too
    return Suite(events, habitus.Store(store), cutoffs, tasks, options)


def svd_table(suite):
    """64 singular vectors of TF-IDF users by items, fitted where the models' training stops."""
    log = pd.read_parquet(suite.events, columns=["user", "time", "item"])
    (row, users), (column, items) = pd.factorize(log.user), pd.factorize(log.item)
    weigh, reduce = TfidfTransformer(sublinear_tf=True), TruncatedSVD(64, random_state=0)
    tables = []
    for at in suite.cutoffs:
        seen = (log.time < at).to_numpy() & (column >= 0)
        cells = np.ones(seen.sum()), (row[seen], column[seen])
        matrix = sparse.csr_matrix(cells, (len(users), len(items)))
        if not tables:
            known = np.unique(column[seen])
            reduce.fit(weigh.fit_transform(matrix[np.unique(row[seen])][:, known]))
        vectors = reduce.transform(weigh.transform(matrix[:, known]))
        tables.append(pd.DataFrame(vectors).add_prefix("e").assign(user=users, at=at))
    return pd.concat(tables)

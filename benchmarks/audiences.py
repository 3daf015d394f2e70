"""Audiences for 200 items from one fit: their time, and their AUC beside fitting each item alone.

python benchmarks/audiences.py DATA [--parts time auc assign] [--logs NAME...] [--back 0 1]

DATA is the folder of real logs. The items are every third of the 600 that most users had in the
last horizon. `assign` is on simulated scores.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np
import polars as pl
from logs import SPECS
from polars import col
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import habitus
from habitus.prediction.assignment import INELIGIBLE, assign
from habitus.prediction.fitting import PRETRAINING_EXAMPLES

ITEMS, ALONE, MIN_IN_CLASS = 200, 34, 3


class Period:
    """A log at its usual cutoff, or so many horizons before."""

    def __init__(self, folder, back):
        spec = SPECS[folder.name]
        self.file, self.horizon = folder / "events.parquet", f"{spec.horizon_days}d"
        self.at = spec.cutoff_before(back)
        events = pl.read_parquet(self.file).with_columns(col("item").cast(str))
        age = (self.at - col("time")) / spec.horizon
        late = events.filter(age > 0, age <= 1, col("source").is_in(spec.item_sources))
        users = late.drop_nulls("item").group_by("item").agg(users=col("user").n_unique())
        self.items = users.sort("users", "item", descending=True)["item"][: 3 * ITEMS : 3].to_list()
        # Alone, `return` is refused for an item that nobody could have returned to yet.
        self.old_items = set(events.filter(age > 2)["item"])
        self.future = events.filter(age <= 0, age > -1)

    def aucs(self, scores):
        """For each task that has enough of both outcomes."""
        found = {}
        for (task,), own in pl.from_arrow(scores).group_by("task"):
            users = self.future.filter(item=task.partition(":")[2])["user"]
            labels = own["user"].is_in(users.implode()).to_numpy()
            if min(labels.sum(), (~labels).sum()) >= MIN_IN_CLASS:
                found[task] = roc_auc_score(labels, own["score"])
        return found


def time_command(data):
    period = Period(data / "completejourney", 0)
    with TemporaryDirectory() as scratch:
        pl.DataFrame({"item": period.items}).write_csv(targets := Path(scratch, "targets.csv"))
        done = harness.habitus(
            "predict", period.file, "--task", "adopt", "--targets", targets,
            "--horizon", period.horizon, "-o", Path(scratch, "scores.parquet"),
        )  # fmt: skip
    figures = f"{done['seconds']:.0f}", f"{done['cpu_seconds']:.0f}", f"{done['gib']:.1f}"
    header = ["Targets", "Rows", "Seconds", "CPU seconds", "GiB"]
    harness.print_table(header, [[len(done["tasks"]), f"{done['rows']:,}", *figures]])


def compare(period):
    """For each verb: the items, each way's mean AUC, and their difference with its error."""
    at, verbs = period.at.isoformat(), ("adopt", "return")
    sampled = [period.items[i] for i in np.linspace(0, len(period.items) - 1, ALONE, dtype=int)]
    tasks = [f"adopt:{item}" for item in sampled]
    tasks += [f"return:{item}" for item in sampled if item in period.old_items]
    with TemporaryDirectory() as scratch:
        store = habitus.ingest(period.file, Path(scratch, "store"))
        options = {
            "model": habitus.pretrain(store, until=at, examples=PRETRAINING_EXAMPLES), "at": at,
            "horizon": period.horizon, "lapse": period.horizon, "memory": "5000d", "where": "true",
        }  # fmt: skip
        together = period.aucs(habitus.predict(store, verbs, targets=period.items, **options))
        alone = period.aucs(habitus.predict(store, tasks, **options))
    for verb in verbs:
        pairs = np.array([(alone[t], together[t]) for t in alone if t.startswith(verb)])
        gains = pairs[:, 1] - pairs[:, 0]
        error = gains.std(ddof=1) / len(gains) ** 0.5
        means = (f"{auc:.4f}" for auc in pairs.mean(axis=0))
        yield [verb, len(pairs), *means, f"{gains.mean():+.4f} ± {error:.4f}"]


def time_assignment(users=300_000, offers=200):
    rng, rows = np.random.default_rng(0), []
    tastes, traits = (rng.normal(0, 0.5, (n, 5)).astype(np.float32) for n in (users, offers))
    scores = expit(tastes @ traits.T + 2 * tastes[:, :1] + (2 * traits[:, 1] - 4))
    scores[rng.random(scores.shape, np.float32) < 0.2] = INELIGIBLE
    for capacity in (150, 1500):
        started = time.process_time()
        _, total, bound = assign(scores, np.full(offers, capacity))
        seconds = f"{time.process_time() - started:.0f}"
        rows.append([f"{users:,}", offers, f"{capacity:,}", seconds, f"{1 - total / bound:.4%}"])
    harness.print_table(["Users", "Offers", "Capacity", "CPU seconds", "Below the bound"], rows)


def main():
    parser, parts = argparse.ArgumentParser(description=__doc__), ["time", "auc", "assign"]
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--logs", nargs="+", default=["completejourney", "online_retail"])
    parser.add_argument("--back", nargs="+", type=int, default=[0, 1])
    args = parser.parse_args()
    if "time" in args.parts:
        time_command(args.data)
    if "auc" in args.parts:
        periods = ((log, Period(args.data / log, back)) for log in args.logs for back in args.back)
        rows = [[log, period.at.date(), *row] for log, period in periods for row in compare(period)]
        header = ["Log", "Cutoff", "Task", "Items", "Alone", "Together", "Difference"]
        harness.print_table(header, rows)
    if "assign" in args.parts:
        time_assignment()


if __name__ == "__main__":
    main()

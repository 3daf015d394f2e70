"""Scores `predict` out of time, beside a rule of thumb and an analyst's LightGBM.

python benchmarks/predictions.py SHARED [--logs NAME...] [--back 0 1 2]

SHARED is the folder that holds data/ and yardstick/backtest.py. Each run's figures go to standard
error, and their means to standard output.
"""

import argparse
import json
import sys
from datetime import datetime
from importlib import import_module
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import habitus, print_table

from habitus.evaluation.metrics import measure

RIVALS = ("rule", "analyst")


def import_backtest(shared):
    sys.dont_write_bytecode = True  # nothing is written among the data
    sys.path.insert(0, str(shared / "yardstick"))
    return import_module("backtest")


def write_inputs(test, scratch):
    """Writes the history and the cohort. Returns the arguments that put the question to Habitus."""
    history, users = scratch / "log.parquet", scratch / "users.parquet"
    test.now.everyone.drop("age").write_parquet(history)
    pl.DataFrame({"user": test.now.users}).write_parquet(users)
    at = datetime.isoformat(test.cutoff)
    return [history, "--at", at, "--horizon", f"{test.now.days}d", "--users", users]


def run_once(test, scratch):
    """Each family's score for each contestant, and Habitus's calibration and seconds."""
    scores = scratch / "scores.parquet"
    done = habitus(
        "predict", *write_inputs(test, scratch), "--task", *test.tasks,
        "--lapse", f"{test.now.days}d", "--memory", "5000d", "--where", "true", "-o", scores,
    )  # fmt: skip
    table, errors = test.table(str(scores)), {}
    for task in test.tasks:
        among, y = test.now.labels(task)
        found, y = table.filter(task=task)["score"].to_numpy()[among], y[among]
        if y.dtype == bool:
            error = measure(1.0 * y, found[:, None], False, 1)["calibration_error"]
        else:
            error = abs(found.sum() / y.sum() - 1)
        errors.setdefault(task.partition(":")[0], []).append(error)
    figures = {name: test.score(test.table(name)) for name in RIVALS}
    errors = {family: float(np.mean(each)) for family, each in errors.items()}
    return figures | {"habitus": test.score(table), "error": errors, "seconds": done["seconds"]}


def report(results):
    """From each log's runs."""
    scores, leads, errors = [], [], []
    for family in ("churn", "comeback", "events", "spend", "adopt", "return"):
        by_log = {log: [r for r in runs if family in r["habitus"]] for log, runs in results.items()}

        def means(figure, by_log=by_log):
            return [mean(map(figure, runs)) if runs else None for runs in by_log.values()]

        def row(figures, spec, total, family=family):
            known = [figure for figure in figures if figure is not None]
            cells = ["" if figure is None else format(figure, spec) for figure in figures]
            return [family, *cells, format(total(known), spec) if known else ""]

        def lead(run, family=family):
            return run["habitus"][family] - max(run[name][family] for name in RIVALS)

        scores.append(row(means(lambda run, f=family: run["habitus"][f]), ".3f", mean))
        leads.append(row(means(lead), "+.4f", mean))
        errors.append(row(means(lambda run, f=family: run["error"][f]), ".3f", median))
    print_table(["AUC or D²", *results, "Mean"], scores)
    print_table(["Lead over the better rival", *results, "Mean"], leads)
    print_table(["Calibration error, or error of the total", *results, "Median"], errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--logs", nargs="+")
    parser.add_argument("--back", nargs="+", type=int, default=[0, 1, 2])
    args = parser.parse_args()
    backtest = import_backtest(args.shared)
    data, results = args.shared / "data", {}
    for log in args.logs or sorted(suite.parent.name for suite in data.glob("*/suite.json")):
        for back in args.back:
            with TemporaryDirectory() as scratch:
                found = run_once(backtest.Backtest(data / log, back, lists=False), Path(scratch))
            print(json.dumps({"log": log, "back": back} | found), file=sys.stderr, flush=True)
            results.setdefault(log, []).append(found)
    report(results)


if __name__ == "__main__":
    main()

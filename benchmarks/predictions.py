"""Scores `predict` out of time, beside a rule of thumb and an analyst's LightGBM.

python benchmarks/predictions.py DATA [--logs NAME...] [--back 0 1 2]

DATA is the folder of real logs. Each run's figures go to standard error, and their means to
standard output. out_of_time.py has the tasks, and rivals.py the rivals.

The analyst's CPU seconds start from the log in memory, and Habitus's from its Parquet file. Those
"without imports" leave out the time that the command spent in importing modules. Set
OMP_NUM_THREADS=1 and POLARS_MAX_THREADS=1 to compare them, as idle threads count too.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from time import process_time

from harness import print_table, run, script
from logs import logs_in
from out_of_time import Contest
from rivals import analyst, rule

from habitus.evaluation.metrics import measure

RIVALS = {"rule": rule, "analyst": analyst}


def error(contest, task, table):
    """The calibration error; or for an amount, the relative error of the total."""
    among, truth = contest.outcome(task)
    scores = contest.scores_in(table)[among]
    if truth.dtype == bool:
        return measure(1.0 * truth, scores[:, None], False, 1)["calibration_error"]
    return abs(scores.sum() / truth.sum() - 1)


def run_once(contest, scratch):
    """Each contestant's scores and CPU seconds, and Habitus's calibration."""
    output = scratch / "scores.parquet"
    done = run(
        script("timed_imports"), "predict", *contest.write_question(scratch),
        "--task", *contest.tasks, "--lapse", f"{contest.days}d", "--memory", "5000d",
        "--where", "true", "-o", output,
    )  # fmt: skip
    tables = {"habitus": contest.read_answers(output)}
    importing = float(done.printed.splitlines()[-1])
    cpu = {"habitus": done.cpu_seconds, "without imports": done.cpu_seconds - importing}
    for name, rival in RIVALS.items():
        started = process_time()
        tables[name] = rival(contest)
        cpu[name] = process_time() - started
    figures = {name: contest.by_family(table) for name, table in tables.items()}
    errors = contest.by_family(tables["habitus"], partial(error, contest))
    return figures | {"error": errors, "seconds": done.seconds, "cpu_seconds": cpu}


def report_costs(results):
    def means(name):
        return [mean(run["cpu_seconds"][name] for run in runs) for runs in results.values()]

    rows = {"The analyst": means("analyst")}
    for title, name in {"Habitus": "habitus", "Without imports": "without imports"}.items():
        rows[title] = means(name)
        pairs = zip(means(name), means("analyst"), strict=True)
        rows[f"{title}, over the analyst's"] = [ours / theirs for ours, theirs in pairs]
    cells = [[title, *(f"{x:.2f}" for x in (*row, median(row)))] for title, row in rows.items()]
    print_table(["CPU seconds", *results, "Median"], cells)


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
    parser.add_argument("data", type=Path)
    parser.add_argument("--logs", nargs="+")
    parser.add_argument("--back", nargs="+", type=int, default=[0, 1, 2])
    args = parser.parse_args()
    results = {}
    for log in args.logs or logs_in(args.data):
        for back in args.back:
            with TemporaryDirectory() as scratch:
                found = run_once(Contest(args.data / log, back), Path(scratch))
            print(json.dumps({"log": log, "back": back} | found), file=sys.stderr, flush=True)
            results.setdefault(log, []).append(found)
    report(results)
    report_costs(results)


if __name__ == "__main__":
    main()

"""Scores `recommend` out of time, beside a rule of thumb, an analyst's blend, ALS and SASRec.

python benchmarks/lists.py DATA PEER_PYTHON [--logs NAME...] [--back 0 1] [--contestants NAME...]
python benchmarks/lists.py --report FILE...

DATA is the folder of real logs. PEER_PYTHON runs ALS and SASRec;
list_rivals.py says what it needs, and how they are tuned. For one split on one core, ALS gets about
60 CPU seconds and SASRec about 120; --budget multiplies both.

Each run's figures go to standard error as a line of JSON, and the tables to standard output.
--report makes the tables from files with such lines, and a later run replaces an earlier one.

CPU seconds are for both tasks, with tuning and imports. Habitus runs once for each task, and makes
lists for the whole cohort. The others make them only for the 3,000 users who are scored.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import asdict
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import polars as pl
from harness import habitus, print_table, script
from logs import FOUR_LOGS
from out_of_time import LIST_TASKS as TASKS
from out_of_time import LISTED_USERS, Contest
from rivals import analyst_lists, rule_lists

RIVALS = {"rule": rule_lists, "analyst": analyst_lists}
PEER_SECONDS = {"als": 60, "sasrec": 120}
CONTESTANTS = (*RIVALS, *PEER_SECONDS, "habitus")
ONE_THREAD = {f"{pool}_THREADS": "1" for pool in ("OMP_NUM", "OPENBLAS_NUM", "POLARS_MAX")}


def ask_habitus(contest, question, scratch):
    sources = ", ".join(f"'{source}'" for source in contest.spec.item_sources)
    tables = []
    for task in TASKS:
        output = scratch / f"{task}.parquet"
        flags = ["--new"] if task == "next-new" else []
        habitus("recommend", *question, *flags, "--where", f"source in ({sources})", "-o", output)
        tables.append(contest.read_answers(output).with_columns(task=pl.lit(task)))
    return pl.concat(tables)


def ask_peer(name, python, seconds, contest, history):
    """The lists, and the settings that were chosen."""
    output = history.with_name(f"{name}.parquet")
    request = asdict(contest.spec) | {
        "history": str(history),
        "output": str(output),
        "cutoff": contest.cutoff.isoformat(),
        "users": contest.cohort.users[:LISTED_USERS].tolist(),
        "earlier_users": contest.earlier(1).cohort.users[:LISTED_USERS].tolist(),
        "seconds": seconds,
    }
    printed = subprocess.check_output(
        [python, script("list_rivals"), name],
        input=json.dumps(request),
        text=True,
        env=os.environ | ONE_THREAD,
    )
    return contest.read_answers(output), json.loads(printed)


def cpu_seconds():
    """Of this process and of its children that have ended."""
    return sum(os.times()[:4])


def run_split(args, log, back, scratch):
    contest = Contest(args.data / log, back)
    question = contest.write_question(scratch)
    for name in args.contestants:
        started, chosen = cpu_seconds(), {}
        if name in RIVALS:
            lists = RIVALS[name](contest)
        elif name in PEER_SECONDS:
            seconds = PEER_SECONDS[name] * args.budget
            lists, chosen = ask_peer(name, args.peer_python, seconds, contest, question[0])
        else:
            lists = ask_habitus(contest, question, scratch)
        run = {"log": log, "back": back, "contestant": name}
        run["cpu_seconds"] = round(cpu_seconds() - started, 1)
        # A task with no lists scores 0, and stays in the median.
        run |= dict.fromkeys(TASKS, 0.0) | contest.by_family(lists) | chosen
        print(json.dumps(run), file=sys.stderr, flush=True)
        yield run


def read_runs(files):
    """Skips the progress that standard error also holds."""
    lines = (line for file in files for line in file.read_text(errors="replace").splitlines())
    return [json.loads(line) for line in lines if line.startswith('{"log":')]


def report(runs):
    splits = {}
    for run in sorted(runs, key=lambda run: (run["log"], run["back"])):
        splits.setdefault((run["log"], run["back"]), {})[run["contestant"]] = run
    names = [name for name in CONTESTANTS if any(name in found for found in splits.values())]

    def rows(figure, spec):
        for split, found in splits.items():
            yield [*split, *(format(found[n][figure], spec) if n in found else "" for n in names)]

    for task in TASKS:
        print_table([f"NDCG@10, {task}", "Back", *names], rows(task, ".4f"))
    for rivals in (list(RIVALS), *([name] for name in PEER_SECONDS)):
        report_ratios(splits, rivals)
    print_table(["CPU seconds", "Back", *names], rows("cpu_seconds", ".0f"))


def report_ratios(splits, rivals):
    """Habitus's NDCG over the best of the rivals', on the splits where all of them have run."""
    ratios = {
        split: [found["habitus"][t] / max(found[name][t] for name in rivals) for t in TASKS]
        for split, found in splits.items()
        if {"habitus", *rivals} <= found.keys()
    }
    if not ratios:
        return
    columns = [*zip(*ratios.values(), strict=True)]
    columns.append([ratio for column in columns for ratio in column])
    rows = [[*split, *(f"{ratio:.3f}" for ratio in row), ""] for split, row in ratios.items()]
    for name, total in (("Median", median), ("Least", min)):
        rows.append([name, "", *(f"{total(column):.3f}" for column in columns)])
    rival = rivals[0] if len(rivals) == 1 else f"the better of {' and '.join(rivals)}"
    print_table([f"Habitus's ratio to {rival}", "Back", *TASKS, "Both"], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("peer_python", nargs="?")
    parser.add_argument("--logs", nargs="+", default=FOUR_LOGS)
    parser.add_argument("--back", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=CONTESTANTS)
    parser.add_argument("--budget", type=float, default=1)
    parser.add_argument("--report", nargs="+", type=Path, metavar="FILE")
    args = parser.parse_args()
    if args.report:
        report(read_runs(args.report))
        return
    if not args.data:
        parser.error("give DATA, or --report")
    if not args.peer_python and PEER_SECONDS.keys() & args.contestants:
        parser.error("als and sasrec need PEER_PYTHON")
    runs = []
    for log, back in product(args.logs, args.back):
        with TemporaryDirectory() as scratch:
            runs += run_split(args, log, back, Path(scratch))
    report(runs)


if __name__ == "__main__":
    main()

"""Tests the papers' claims by their own protocol, and prints the tables of docs/papers.md.

python benchmarks/papers.py DATA WORK [--logs NAME...] [--groups NAME...] [--set K=V]...

Every model trains on one thread, for `--examples`. WORK keeps the predictions, so the same command
resumes a run that was stopped, or prints a finished one's tables again. Several can share a WORK.
"""

import argparse
import json
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock
from papers_tables import SEEDS, print_tables
from papers_tasks import LOGS, SIMULATED_LOG, open_suite
from quality import UNTRAINED

import habitus
from habitus.evaluation.evaluate import EvaluationSettings, run_evaluation
from habitus.key_values import parse_pairs
from habitus.progress import console
from habitus.tasks import make_task, open_context
from habitus.training.devices import one_thread

HEAD_USERS = 4000
PRETRAINED_USERS = (300, 3000)  # beside all of them
OWN = ("cm-ptm", "mafn")
CASCADE = ["T1", "T2", "T3", "T4"]
ABLATIONS = {
    "cm-ptm": {
        "w/o fine-grained": "sources=gameapps",
        "w/o coarse-grained": "sources=appstore,gamecenter",
        "w/o multi-seq": "multi_sequence=false",
        **{f"w/o {t}": "tasks=" + ",".join(k for k in CASCADE if k != t) for t in CASCADE},
        "w/o cascaded": "cascade=false",
        **{f"λ = {weight}": f"inter_weight={weight}" for weight in (0.1, 0.9)},
    },
    "mafn": {
        "w/o LIM": "interests=short",
        "w/o SIM": "interests=long",
        **{f"{kind} fusion": f"fusion={kind}" for kind in ("concat", "attention", "gate")},
        **{f"w/o L_{loss}": f"masked={loss}" for loss in ("dist", "re", "sem", "user")},
    },
}


def groups(log):
    """For each group of runs on a log, each run's title and its method with settings."""
    names = [method["name"] for method in habitus.list_methods()]
    found = {name: {name: name} for name in names}
    for name in OWN:
        found[name] |= {f"{name}, seed {seed}": f"{name} seed={seed}" for seed in SEEDS[1:]}
    if log != SIMULATED_LOG:
        for name in set(names) - {"forecast"}:
            found[name][f"{name}, untrained"] = f"{name} {UNTRAINED}"
        return found
    for name, variants in ABLATIONS.items():
        found[f"{name}-ablations"] = {f"{name}, {k}": f"{name} {v}" for k, v in variants.items()}
    sizes = [(name, users) for name in OWN for users in PRETRAINED_USERS]
    return found | {"users": {f"{m}, {n:,} users": f"{m} users={n}" for m, n in sizes}}


def pretrained(suite, spec, shared):
    """Up to the heads' training cutoff, on every user or on the first so many."""
    method, *pairs = spec.split()
    settings, log = shared | parse_pairs("A setting", pairs), suite.store
    if method == "forecast":  # which has no presets
        settings.pop("preset", None)
    if users := settings.pop("users", None):
        log = pq.read_table(suite.events, filters=pc.field("user") < int(users))
    return habitus.pretrain(log, method, until=suite.cutoffs[0], **settings)


def run_group(args, suite, folder, runs):
    shared = {"examples": args.examples, "validation_share": 0} | parse_pairs("--set", args.set)
    asked = {"settings": shared, "head": args.head, "runs": runs}
    if (done := folder.with_suffix(".json")).exists():
        if json.loads(done.read_text()) != asked:
            raise SystemExit(f"{done} is of a run with other settings.")
        return
    models = {title: pretrained(suite, spec, shared) for title, spec in runs.items()}
    protocol = EvaluationSettings(args.head, seeds=1, most_users=HEAD_USERS)
    with open_context(suite.store, suite.tasks, is_tested=True, **suite.options) as context:
        plans = protocol.split_tasks([make_task(t, context) for t in suite.tasks], False)
        found = run_evaluation(context, plans, models, protocol, "cpu", as_papers=True)
    pq.write_table(found.predictions, folder.with_suffix(".parquet"))
    done.write_text(json.dumps(asked))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--examples", type=int, default=5000)
    parser.add_argument("--head", default="lightgbm")
    parser.add_argument("--set", action="append", default=[], help="for every method")
    parser.add_argument("--logs", nargs="+", default=LOGS)
    parser.add_argument("--groups", nargs="+", help="methods, METHOD-ablations or users")
    args = parser.parse_args()
    console.quiet = True
    for log in args.logs:
        (folder := args.work / log).mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "store.lock"):
            suite = open_suite(args.data, folder, log)
        for group, runs in groups(log).items():
            if group in (args.groups or [group]):
                with FileLock(folder / f"{group}.lock"), one_thread():
                    run_group(args, suite, folder / group, runs)
    print_tables(args.work, args.logs)


if __name__ == "__main__":
    main()

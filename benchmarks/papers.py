"""Runs `compare` for the papers' tables on public data, and prints them.

python benchmarks/papers.py SHARED WORK [--minutes 0.5] [--workers 2] [--logs NAME...]

Every model trains for `--minutes` on one thread. WORK keeps the models and the predictions, so
the same command resumes a run that was stopped, or prints a finished one's tables again.
"""

import argparse
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from filelock import FileLock
from papers_tables import print_tables
from papers_tasks import LOGS, open_suite, svd_table

import habitus
from habitus.history.window import HistoryWindow
from habitus.instants import parse_instant

UNTRAINED = "minutes=1e-9 learning_rate=1e-12 validation_share=0"
# Each ablated log's coarse-grained source, and its others.
ABLATED = {
    "simulated": ("gameapps", "appstore,gamecenter"),
    "oulad": ("vle", "assessment,registration"),
}
HEADS = {"seeds": 3, "most_users": 4000}
TIMED_USERS, PROBED_USERS = 2000, 500
KINDS = ("untrained", "methods")


def groups(log):
    """For each group of runs on a log, each run's title and its method with settings."""
    names = [method["name"] for method in habitus.list_methods()]
    found = {"methods": {name: name for name in names}}
    if log != "simulated":
        found["untrained"] = {f"{name}, untrained": f"{name} {UNTRAINED}" for name in names}
    if log not in ABLATED:
        return found
    tasks = ["T1", "T2", "T3", "T4"]
    cm_ptm = {
        "another seed": "seed=1",
        "w/o fine-grained": f"sources={ABLATED[log][0]}",
        "w/o coarse-grained": f"sources={ABLATED[log][1]}",
        "w/o multi-seq": "multi_sequence=false",
        **{f"w/o {t}": "tasks=" + ",".join(kept for kept in tasks if kept != t) for t in tasks},
        "w/o cascaded": "cascade=false",
        **{f"λ = {weight}": f"inter_weight={weight}" for weight in (0.1, 0.3, 0.7, 0.9)},
    }
    losses = ["dist", "re", *["sem"] * (log == "simulated"), "user"]  # sem needs uninstalls
    mafn = {
        "another seed": "seed=1",
        "w/o LIM": "interests=short",
        "w/o SIM": "interests=long",
        **{f"{kind} fusion": f"fusion={kind}" for kind in ("concat", "attention", "gate")},
        **{f"w/o L_{loss}": f"masked={loss}" for loss in losses},
    }
    for name, variants in {"cm-ptm": cm_ptm, "mafn": mafn}.items():
        found[name] = {f"{name}, {title}": f"{name} {text}" for title, text in variants.items()}
    return found


def run_group(args, log, group):
    folder, done = args.work / log / group, args.work / log / f"{group}.json"
    with FileLock(args.work / f"{log}.lock"):
        suite = open_suite(args.shared, args.work / log, log)
    with FileLock(args.work / log / f"{group}.lock"):
        if done.exists():
            if json.loads(done.read_text())["minutes"] != args.minutes:
                raise SystemExit(f"{args.work} holds a run with other --minutes.")
            return
        started, facts = time.perf_counter(), {"minutes": args.minutes}
        options = suite.options | HEADS | {"output": folder}
        if group == "svd":
            habitus.evaluate(suite.store, tasks=suite.tasks, embeddings=svd_table(suite), **options)
            facts["features"] = {"svd": "vectors", "counts": "counts"}
        elif group == "lengths":
            facts["lengths"] = {kind: length_shares(suite, args.work / log, kind) for kind in KINDS}
        else:
            runs, config = groups(log)[group], {"minutes": args.minutes}
            habitus.compare(suite.store, list(runs.values()), suite.tasks, config=config, **options)
            facts["features"] = {title: f"vectors:{spec}" for title, spec in runs.items()}
        if group == "methods":
            facts["speeds"] = dict(speeds(suite, f) for f in sorted(folder.glob("models/*/")))
        done.write_text(json.dumps(facts | {"seconds": time.perf_counter() - started}))


def speeds(suite, folder):
    """A model's examples a second in training, and users a second in embedding."""
    model, users = habitus.load(folder), suite.store.users["user"].to_pylist()
    users = users[:: 1 + len(users) // TIMED_USERS]
    started = time.perf_counter()
    model.embed(suite.store, at=suite.options["at"], users=users)
    embedding = len(users) / (time.perf_counter() - started)
    return model.method.name, [
        model.training["examples"] / model.training["train_seconds"],
        embedding,
    ]


def length_shares(suite, folder, group):
    """For each model, the share of a dimension's variance that the history's length explains,
    as a mean over its dimensions."""
    store, shares = suite.store, {}
    history = HistoryWindow.before(store, parse_instant(suite.options["at"]))
    history = history[history.lengths > 0]
    history = history[:: 1 + len(history) // PROBED_USERS]
    for model in map(habitus.load, sorted(folder.glob(f"{group}/models/*/"))):
        vectors = pd.DataFrame(model.apply(history, None))
        vectors = vectors.loc[:, vectors.std() > 0].rank()
        shares[model.method.name] = (
            vectors.corrwith(pd.Series(history.lengths).rank()) ** 2
        ).mean()
    return shares


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, default=0.5)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--logs", nargs="+", default=LOGS)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    runs = [(log, group) for log in args.logs for group in ("svd", *groups(log))]
    probes = [(log, "lengths") for log in args.logs if "untrained" in groups(log)]
    with ProcessPoolExecutor(args.workers, multiprocessing.get_context("spawn")) as workers:
        for jobs in (runs, probes):
            for job in [workers.submit(run_group, args, *job) for job in jobs]:
                job.result()
    print_tables(args.work, args.logs)


if __name__ == "__main__":
    main()

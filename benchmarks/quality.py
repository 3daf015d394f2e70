"""Scores Habitus's vectors on the public logs, trained and untrained.

python benchmarks/quality.py DATA WORK [--logs NAME...] [--seeds N...] [--variants SPEC...]

A variant is a method and its settings, as for `compare`; or counts, svd or counts+svd. With the
word `untrained`, a method keeps its first weights. WORK keeps each result, so the same command
resumes a run, and several can share one.
"""

import argparse
import json
import time
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np
from filelock import FileLock
from harness import print_table
from item_loss import item_losses
from logs import FOUR_LOGS
from vector_suite import VectorSuite

import habitus
from habitus.key_values import parse_pairs
from habitus.progress import console

UNTRAINED = "examples=1 learning_rate=1e-12"
USUAL = ["cm-ptm", "cm-ptm untrained", "mafn", "mafn untrained", "counts+svd"]


@cache
def open_log(data, work, log):
    suite, store = VectorSuite(data / log), work / f"{log}.store"
    with FileLock(work / f"{log}.lock"):
        if not store.exists():
            habitus.ingest(suite.events_file, store)
    return suite, habitus.Store(store)


def measure(suite, store, variant, seed):
    if set(variant.split("+")) <= {"counts", "svd"}:
        return suite.score(np.hstack([getattr(suite, part)() for part in variant.split("+")]))
    method, *pairs = variant.replace("untrained", UNTRAINED).split()
    settings, started = parse_pairs("A setting", pairs), time.process_time()
    model = habitus.pretrain(store, method, until=suite.cutoff, seed=seed, **settings)
    facts = {"seconds": time.process_time() - started, "examples": model.training["examples"]}
    if method in ("cm-ptm", "mafn") and "untrained" not in variant:
        facts["item losses"] = item_losses(model, store)
    vectors = model.embed(store, at=suite.cutoff, users=suite.users.tolist())["embedding"]
    return facts | suite.score(np.stack(vectors.to_numpy(zero_copy_only=False)))


def result(args, log, variant, seed):
    file = args.work / f"{log} {variant} {seed}.json"
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            found = measure(*open_log(args.data, args.work, log), variant, seed)
            file.write_text(json.dumps(found))
        return json.loads(file.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--logs", nargs="+", default=FOUR_LOGS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--variants", nargs="+", default=USUAL)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    console.quiet = True

    scores, seconds, losses = [], [], []
    for variant in args.variants:
        seeds = args.seeds[:1] if variant.startswith(("counts", "svd")) else args.seeds
        runs = [[result(args, log, variant, seed) for seed in seeds] for log in args.logs]
        aucs = np.array([[run["mean"] for run in own] for own in runs])
        cells = (*aucs.mean(axis=1), aucs.mean(), np.ptp(aucs.mean(axis=0)))
        scores.append([variant, *(f"{cell:.4f}" for cell in cells)])
        if "seconds" in runs[0][0]:
            seconds.append([variant, *(f"{max(r['seconds'] for r in own):.0f}" for own in runs)])
        for name in runs[0][0].get("item losses", ()):
            means = (fmean(run["item losses"][name] for run in own) for own in runs)
            losses.append([variant, name, *(f"{loss:.3f}" for loss in means)])
    print_table(["Mean AUC", *args.logs, "Average", "Range of seeds"], scores)
    print_table(["Slowest pretrain, CPU seconds", *args.logs], seconds)
    print_table(["Item loss of held-out users", "By", *args.logs], losses)


if __name__ == "__main__":
    main()

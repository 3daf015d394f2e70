"""Scores Habitus's vectors on the real logs, with the independent yardstick.

python benchmarks/quality.py SHARED [--logs NAME...] [--seeds N...] [--variant OPTIONS]...

SHARED is the folder that holds data/ and yardstick/. A variant is a string of `pretrain`
options, or one of the yardstick's own tables: counts, svd or counts+svd. Each run's
details go to standard error.
"""

import argparse
import json
import shlex
import sys
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
from harness import habitus, print_table, run

BUILT_IN = ("counts", "svd", "counts+svd")
FACTS = ("seconds", "epochs", "best_epoch", "codebook_entries_in_use")


def directions(table):
    """How many principal components hold 90% of the vectors' variance: few, if they collapsed."""
    column = pq.read_table(table)["embedding"].combine_chunks()
    variances = np.linalg.eigvalsh(np.cov(column.flatten().to_numpy().reshape(len(column), -1).T))
    return int(np.searchsorted(np.cumsum(variances[::-1]), 0.9 * variances.sum())) + 1


def measure(yardstick, data, variant, seed):
    """The yardstick's scores, and what pre-training on the events before its cutoff took."""
    with TemporaryDirectory() as scratch:
        history, model, table = (
            Path(scratch, n) for n in ("log.parquet", "model", "users.parquet")
        )
        cost = {}
        if variant not in BUILT_IN:
            cutoff = run(yardstick, "history", data, history)[0].strip()
            trained = habitus(
                "pretrain", history, "-o", model, "--seed", seed, *shlex.split(variant)
            )
            habitus("embed", model, history, "-o", table, "--at", cutoff)
            cost = {name: trained[name] for name in FACTS if name in trained}
            cost["directions"] = directions(table)
        scores = json.loads(run(yardstick, "score", data, table if cost else variant)[0])
    result = scores | cost | {"table": variant or "default", "seed": seed}
    print(json.dumps(result), file=sys.stderr, flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--logs", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--variant", action="append")
    args = parser.parse_args()
    yardstick, data = args.shared / "yardstick" / "yardstick.py", args.shared / "data"
    logs = args.logs or sorted(suite.parent.name for suite in data.glob("*/suite.json"))

    scores, seconds = [], []
    for variant in args.variant or ["--method cm-ptm", "--method mafn", *BUILT_IN]:
        seeds = args.seeds[:1] if variant in BUILT_IN else args.seeds
        results = [
            [measure(yardstick, data / log, variant, seed) for seed in seeds] for log in logs
        ]
        means = [mean(result["mean"] for result in by_seed) for by_seed in results]
        scores.append([variant or "default", *(f"{score:.4f}" for score in (*means, mean(means)))])
        if variant not in BUILT_IN:
            slowest = (max(result["seconds"] for result in by_seed) for by_seed in results)
            seconds.append([variant or "default", *(f"{time:.0f}" for time in slowest)])
    print_table(["Mean AUC", *logs, "Average"], scores)
    print_table(["Slowest pretrain, s", *logs], seconds)


if __name__ == "__main__":
    main()

"""Measures whether `segment` finds planted groups, and whether other users give the same segments.

python benchmarks/segments.py [DATA] [--logs NAME...] [--splits 5] [--segments 5]

With no DATA, it scores simulated logs. DATA is a folder with NAME/events.parquet for each real log.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import print_table
from sklearn.metrics import adjusted_rand_score

import habitus
from habitus.progress import console

PLANTED_USERS = 1500


def segments_of(log, **options):
    return habitus.segment(log, predictions=False, **options)


def recovery(seeds):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from planted_groups import PLANTED, plant

    rows = []
    for name, (groups, settings) in PLANTED.items():
        given, chosen, counts = [], [], set()
        for seed in range(seeds):
            log, truth = plant(groups, PLANTED_USERS, seed=seed, **settings)
            for scores, count in ((given, len(groups)), (chosen, None)):
                users = segments_of(log, segments=count).users
                scores.append(adjusted_rand_score(truth[users["user"]], users["segment"]))
            counts.add(len(users["segment"].unique()))
        found = ", ".join(map(str, sorted(counts)))
        rows.append([name, len(groups), f"{min(given):.2f}", f"{min(chosen):.2f}", found])
    print_table(["Planted", "Groups", "Number given", "Number chosen", "Segments chosen"], rows)


def agreement(events, store, seed, count):
    """The index between two halves' segments of all the users, and those segments' sizes."""
    users = events["user"].unique().sort().shuffle(seed)
    is_first = pl.col("user").is_in(users[: len(users) // 2].implode())
    found = [
        segments_of(store, saved=segments_of(events.filter(half), segments=count))
        for half in (is_first, ~is_first)
    ]
    sizes = [segment["fraction"] for each in found for segment in each.results["segments"]]
    return adjusted_rand_score(*(each.users["segment"] for each in found)), sizes


def stability(data, logs, splits, count):
    rows = []
    for name in logs or sorted(file.parent.name for file in data.glob("*/events.parquet")):
        events = pl.read_parquet(data / name / "events.parquet")
        with TemporaryDirectory() as scratch:
            store = habitus.ingest(events, Path(scratch, "store"))
            runs = [agreement(events, store, seed, count) for seed in range(splits)]
        indices, sizes = zip(*runs, strict=True)
        figures = (f"{figure(indices):.2f}" for figure in (np.mean, np.min))
        extremes = f"{np.min(sizes):.0%} to {np.max(sizes):.0%}"
        rows.append([name, f"{events['user'].n_unique():,}", *figures, extremes])
        print(name, np.round(indices, 2), file=sys.stderr, flush=True)
    print_table(["Log", "Users", "Mean index", "Lowest", "Segments' sizes"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--logs", nargs="+")
    parser.add_argument("--splits", type=int, default=5, help="or seeds, of a simulated log")
    parser.add_argument("--segments", type=int, default=5)
    args = parser.parse_args()
    console.quiet = True
    if args.data:
        stability(args.data, args.logs, args.splits, args.segments)
    else:
        recovery(args.splits)


if __name__ == "__main__":
    main()

"""Times each verb, from the command line and from Python, as one side of a random log grows.

python benchmarks/verbs.py [--sides NAME...] [--methods NAME...|all] [--verbs NAME...] [--shrink 1]

A side's last two sizes are ten times apart, and "Growth" is the ratio of their times. A command's
seconds are the whole process's, and Python's leave out the imports. `--shrink` divides the users.
"""

import argparse
import shlex
import shutil
from contextlib import chdir
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import print_table, run

import habitus

DAYS = 120
USUAL = {"users": 5000, "sources": 3, "history": 40, "items": 2000}
SIDES = {
    "users": ({}, (500, 50_000, 500_000)),
    "sources": ({}, (1, 10)),
    "history": ({"users": 500}, (2, 2000, 20_000)),
    "items": ({"users": 50_000}, (50, 100_000, 1_000_000)),
}
# In an order in which each finds what it needs. Those that use a model run for every method.
VERBS = {
    "ingest": ("log.parquet -o store", "'log.parquet', 'store'"),
    "inspect": ("store", "'store'"),
    "pretrain": (
        "store -o model --method {method} --until 2024-04-15 --epochs 1 --set cuts=1",
        "'store', '{method}', output='model', until='2024-04-15', epochs=1, cuts=1",
    ),
    "embed": ("model store -o users.parquet", "'model', 'store', 'users.parquet'"),
    "similar": ("users.parquet --to 1", "'users.parquet', 1"),
    "audience": ("model store --task churn -o scores.parquet", "'model', 'store', 'churn'"),
    "evaluate": (
        "store --model model --task adopt:0 -o scored",
        "'store', 'model', 'adopt:0', output='scored'",
    ),
    "finetune": (
        "model store --task adopt:0 --epochs 1 -o tuned",
        "'model', 'store', 'adopt:0', epochs=1, output='tuned'",
    ),
    "export": ("model -o exported", "'model', 'exported'"),
    "forget": ("copy --users leaver.parquet", "'copy', [1]"),
}
WITHOUT_MODEL = ("ingest", "inspect", "forget")
TIMED_CALL = """
import habitus, time
verb, started = habitus.{verb}, time.perf_counter()
verb({arguments})
print(time.perf_counter() - started)
"""


def write_log(users, sources, history, items):
    """Every item occurs if there is room, and the other events favour the first items."""
    rng, count = np.random.default_rng(0), users * history
    item = (items ** rng.random(count)).astype(np.int64) - 1
    item[: min(items, count // 2)] = np.arange(min(items, count // 2))
    columns = {
        "user": rng.permutation(np.arange(count) % users),
        "time": np.datetime64("2024-01-01", "s") + rng.integers(DAYS * 86_400, size=count),
        "source": rng.integers(sources, size=count),
        "action": rng.integers(3, size=count),
        "item": item,
        "category": item % 40,
        "value": rng.lognormal(size=count),
    }
    pq.write_table(pa.table(columns), "log.parquet")
    pq.write_table(pa.table({"user": [1]}), "leaver.parquet")


def time_verb(verb, method):
    """The command's seconds and memory, and then Python's seconds."""
    line, arguments = (form.format(method=method) for form in VERBS[verb])
    calls = [
        ("-m", "habitus", verb, *shlex.split(line)),
        ("-c", TIMED_CALL.format(verb=verb, arguments=arguments)),
    ]
    results = []
    for call in calls:
        if verb == "forget":
            shutil.copytree("store", "copy", dirs_exist_ok=True)
        results.append(run(*call))
    return results[0].seconds, results[0].own_gib, float(results[1].printed)


def measure(args, side):
    fixed, sizes = SIDES[side]
    found = {}
    for size in sizes:
        shape = USUAL | fixed | {side: size}
        with TemporaryDirectory() as scratch, chdir(scratch):
            write_log(**shape | {"users": max(500, shape["users"] // args.shrink)})
            for method in args.methods:
                for verb in (verb for verb in VERBS if verb in ("ingest", "pretrain", *args.verbs)):
                    if verb not in WITHOUT_MODEL or method == args.methods[0]:
                        title = verb if verb in WITHOUT_MODEL else f"{verb}, {method}"
                        found.setdefault(title, []).append(time_verb(verb, method))
    print_table(
        [f"Seconds: command / Python, by {side}", *(f"{s:,}" for s in sizes), "Growth", "GiB"],
        [
            [
                title,
                *(f"{command:.1f} / {python:.1f}" for command, _, python in runs),
                f"{runs[-1][2] / runs[-2][2]:.1f}",
                f"{runs[-1][1]:.1f}",
            ]
            for title, runs in found.items()
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--methods", nargs="+", default=["forecast"])
    parser.add_argument("--verbs", nargs="+", choices=VERBS, default=VERBS)
    parser.add_argument("--shrink", type=int, default=1)
    args = parser.parse_args()
    if args.methods == ["all"]:
        args.methods = [method["name"] for method in habitus.list_methods()]
    for side in args.sides:
        measure(args, side)


if __name__ == "__main__":
    main()

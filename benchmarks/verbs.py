"""Times each verb, from the command line and from Python, as one side of a random log grows.

python benchmarks/verbs.py [--sides NAME...] [--methods NAME...|all] [--verbs NAME...] [--shrink 1]

A side's last two sizes are ten times apart, and "Growth" is the ratio of their times in Python.
A command's seconds are its whole process's. `--shrink` divides the users, down to 500.
"""

import argparse
import shlex
import shutil
import sys
import time
from contextlib import chdir, suppress
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import print_table, run

import habitus
from habitus.progress import console

DAYS, UNTIL = 120, "2024-04-15"
USUAL = {"users": 5000, "sources": 3, "history": 40, "items": 2000}
SIDES = {
    "users": ({}, (500, 50_000, 500_000)),
    "sources": ({}, (1, 10)),
    "history": ({"users": 500}, (2, 2000, 20_000)),
    "items": ({"users": 50_000}, (50, 100_000, 1_000_000)),
}
WITHOUT_MODEL = (
    "predict", "backtest", "recommend", "segment", "simulate", "ingest", "append", "forget",
    "inspect",
)  # fmt: skip


def stop(facts):
    raise KeyboardInterrupt


def verbs(method, users):
    """Each one's command and call, in an order in which it finds what it needs."""
    budget, once = {"epochs": 1, "cuts": 1}, "--epochs 1 --set cuts=1"
    return {
        "simulate": (
            f"simulate -o simulated.parquet --users {users} --days 30",
            lambda: habitus.simulate(users, days=30),
        ),
        "ingest": ("ingest log.parquet -o store", lambda: habitus.ingest("log.parquet", "store")),
        "append": (
            "ingest later.parquet -o copy --append",
            lambda: habitus.ingest("later.parquet", "copy", append=True),
        ),
        "forget": ("forget copy --users leaver.parquet", lambda: habitus.forget("copy", [1])),
        "inspect": ("inspect store", lambda: habitus.inspect("store")),
        "pretrain": (
            f"pretrain store -o model --method {method} --until {UNTIL} {once}",
            lambda: habitus.pretrain("store", method, output="model", until=UNTIL, **budget),
        ),
        "embed": (
            "embed model store -o users.parquet",
            lambda: habitus.embed("model", "store", "users.parquet"),
        ),
        "similar": ("similar users.parquet --to 1", lambda: habitus.similar("users.parquet", 1)),
        "predict": (
            "predict store --task churn -o predicted.parquet",
            lambda: habitus.predict("store", "churn", output="predicted.parquet"),
        ),
        "backtest": (
            "backtest store --task churn -o tested",
            lambda: habitus.backtest("store", "churn", output="tested"),
        ),
        "recommend": (
            "recommend store -o lists.parquet",
            lambda: habitus.recommend("store", output="lists.parquet"),
        ),
        "segment": (
            "segment store -o segments",
            lambda: habitus.segment("store", output="segments"),
        ),
        "audience": (
            "audience model store --task churn -o scores.parquet",
            lambda: habitus.audience("model", "store", "churn", output="scores.parquet"),
        ),
        "evaluate": (
            "evaluate store --model model --task churn -o scored",
            lambda: habitus.evaluate("store", "model", "churn", output="scored"),
        ),
        "finetune": (
            "finetune model store --task churn --epochs 1 -o tuned",
            lambda: habitus.finetune("model", "store", "churn", epochs=1, output="tuned"),
        ),
        "compare": (
            f"compare store --method {method} --task churn --seeds 1 {once} -o compared",
            lambda: habitus.compare("store", method, "churn", seeds=1, config=budget),
        ),
        "serve": (
            "serve model store --port 0",
            lambda: habitus.serve("model", "store", port=0, when_ready=stop),
        ),
        "export": ("export model -o exported", lambda: habitus.export("model", "exported")),
    }


def write_log(users, sources, history, items):
    """Half the users stop early. Every item occurs if there is room, the first ones most."""
    rng, count = np.random.default_rng(0), users * history
    item = (items ** rng.random(count)).astype(np.int64) - 1
    item[: min(items, count // 2)] = np.arange(min(items, count // 2))
    user = rng.permutation(np.arange(count) % users)
    seconds = (DAYS * 86_400 * rng.uniform(0.1, 2, users).clip(max=1)).astype(np.int64)
    start = np.datetime64("2024-01-01", "s")
    log = pa.table({
        "user": user, "time": start + rng.integers(seconds[user]),
        "source": rng.integers(sources, size=count), "action": rng.integers(3, size=count),
        "item": item, "category": item % 40, "value": rng.lognormal(size=count),
    })  # fmt: skip
    pq.write_table(log, "log.parquet")
    later = start + DAYS * 86_400 + rng.integers(86_400, size=count // 100)
    pq.write_table(log[-len(later) :].set_column(1, "time", [later]), "later.parquet")
    pq.write_table(pa.table({"user": [1]}), "leaver.parquet")


def time_verb(line, call):
    """The command's seconds and memory, and then Python's seconds. A server's end when ready."""

    def copy_store():
        if "copy" in line:
            shutil.rmtree("copy", ignore_errors=True)
            shutil.copytree("store", "copy")

    copy_store()
    command = run("-m", "habitus", *shlex.split(line), until_it_prints=line.startswith("serve"))
    copy_store()
    started = time.perf_counter()
    with suppress(KeyboardInterrupt if line.startswith("serve") else ()):
        call()
    return command.seconds, command.own_gib, time.perf_counter() - started


def measure(args, side):
    fixed, sizes = SIDES[side]
    needed = {"ingest", "pretrain", *args.verbs, *["embed"] * ("similar" in args.verbs)}
    needed -= {"simulate"} if side != "users" else set()
    found, shown = {}, []
    for size in sizes:
        shape = USUAL | fixed | {side: size}
        shape["users"] = max(500, shape["users"] // args.shrink)
        if side == "items":  # room for every item
            shape["history"] = 2 * sizes[-1] // shape["users"]
        shown.append(f"{shape[side]:,}")
        with TemporaryDirectory() as scratch, chdir(scratch):
            write_log(**shape)
            for method in args.methods:
                for verb, ways in verbs(method, shape["users"]).items():
                    title = verb if verb in WITHOUT_MODEL else f"{verb}, {method}"
                    if verb in needed and len(found.setdefault(title, [])) < len(shown):
                        found[title].append(time_verb(*ways))
                        print("Timed", side, size, title, *found[title][-1], file=sys.stderr)
    print_table(
        [f"Seconds: command / Python, by {side}", *shown, "Growth", "GiB"],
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
    parser.add_argument("--verbs", nargs="+", choices=verbs("", 0), default=verbs("", 0))
    parser.add_argument("--shrink", type=int, default=1)
    args = parser.parse_args()
    if args.methods == ["all"]:
        args.methods = [method["name"] for method in habitus.list_methods()]
    console.quiet = True
    for name in habitus.__all__:  # so that no call in Python waits for an import
        getattr(habitus, name)
    for side in args.sides:
        measure(args, side)


if __name__ == "__main__":
    main()

"""Runs pytorch-lifestream's CoLES beside Habitus's, and beside the default method, on one core.

python benchmarks/coles.py SHARED PEER_PYTHON [--logs NAME...]

PEER_PYTHON is the interpreter of an environment with pytorch-lifestream 0.7.0. Each is timed from
the history's Parquet file to the trained model, and on to the file of vectors, without imports.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from subprocess import check_output
from tempfile import TemporaryDirectory

from harness import print_table, run

PEER_FLAGS = {
    "epochs": "--epochs",
    "least_events": "--min-len",
    "shortest": "--slice-min",
    "longest": "--slice-max",
}
SETTINGS = {
    "oulad": (2, 25, 15, 75),
    "completejourney": (8, 25, 25, 200),
    "stackexchange_travel": (8, 5, 2, 50),
    "online_retail": (8, 10, 5, 100),
}
# The peer's, where Habitus's defaults differ.
AS_PEER = {"cuts": 1, "validation_share": 0, "learning_rate": 1e-3, "table_rate": 1}
PEER = "pytorch-lifestream"


def ours(history, cutoff, output, **settings):
    import habitus

    started = time.perf_counter()
    model = habitus.pretrain(history, until=cutoff, **settings)
    trained = time.perf_counter()
    habitus.embed(model, history, output, at=cutoff)
    return trained - started, time.perf_counter() - started


def measure(args, log, scratch):
    """For each contender: its score, and its seconds to a model and to vectors."""
    yardstick, data = args.shared / "yardstick" / "yardstick.py", args.shared / "data" / log
    history, settings = scratch / "log.parquet", dict(zip(PEER_FLAGS, SETTINGS[log], strict=True))
    cutoff = run(yardstick, "history", data, history)[0].strip()
    contenders = {
        "coles, with the same settings": {"method": "coles", **AS_PEER, **settings},
        "forecast, --minutes 0.02": {"minutes": 0.02},
        "forecast": {},
    }
    files = {name: scratch / f"{n}.parquet" for n, name in enumerate([PEER, *contenders])}
    flags = [f"{PEER_FLAGS[name]}={value}" for name, value in settings.items()]
    peer = [args.peer_python, args.shared / "baselines" / "peer_coles.py"]
    printed = check_output([*peer, history, cutoff, files[PEER], *flags], text=True)
    times = json.loads(printed.splitlines()[-1])
    seconds = {PEER: (times["train_s"], times["train_s"] + times["embed_s"])}
    seconds |= {name: ours(history, cutoff, files[name], **own) for name, own in contenders.items()}
    lines = run(yardstick, "score", data, *files.values())[0].splitlines()
    found = {
        name: (json.loads(line)["mean"], *seconds[name])
        for name, line in zip(files, lines, strict=True)
    }
    print(json.dumps({log: found}), file=sys.stderr, flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("peer_python")
    parser.add_argument("--logs", nargs="+", default=list(SETTINGS))
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    import sklearn.utils.extmath  # noqa: F401

    import habitus.io.ingestion.ingest
    import habitus.model.pretraining  # noqa: F401

    results = []
    for log in args.logs:
        with TemporaryDirectory() as scratch:
            results.append(measure(args, log, Path(scratch)))
    scores = {name: [result[name][0] for result in results] for name in results[0]}
    print_table(
        ["Score", *args.logs, "Average"],
        [
            [name, *(f"{s:.4f}" for s in (*own, sum(own) / len(own)))]
            for name, own in scores.items()
        ],
    )
    for k, title in enumerate(["Seconds to a model", "Seconds to vectors"], start=1):
        print_table(
            [title, *args.logs],
            [
                [name, *(f"{r[name][k]:.1f} ({r[PEER][k] / r[name][k]:.1f}x)" for r in results)]
                for name in scores
            ],
        )


if __name__ == "__main__":
    main()

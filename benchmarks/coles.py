"""Runs pytorch-lifestream's CoLES beside Habitus's, and beside the default method, on one core.

python benchmarks/coles.py DATA PEER_PYTHON [--logs NAME...]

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

from harness import print_table, script

SETTING_NAMES = "epochs", "least_events", "shortest", "longest"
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
    from vector_suite import VectorSuite  # only now, as its libraries count the cores on import

    suite, history = VectorSuite(args.data / log), scratch / "log.parquet"
    suite.write_history(history)
    cutoff = suite.cutoff.isoformat()
    settings = dict(zip(SETTING_NAMES, SETTINGS[log], strict=True))
    contenders = {
        "coles, with the same settings": {"method": "coles", **AS_PEER, **settings},
        "forecast, --minutes 0.02": {"minutes": 0.02},
        "forecast": {},
    }
    files = {name: scratch / f"{n}.parquet" for n, name in enumerate([PEER, *contenders])}
    request = {"history": history, "cutoff": cutoff, "output": files[PEER], "settings": settings}
    printed = check_output(
        [args.peer_python, script("peer_coles")], input=json.dumps(request, default=str), text=True
    )
    seconds = {PEER: json.loads(printed.splitlines()[-1])}
    seconds |= {name: ours(history, cutoff, files[name], **own) for name, own in contenders.items()}
    found = {
        name: (suite.score(suite.read_vectors(file))["mean"], *seconds[name])
        for name, file in files.items()
    }
    print(json.dumps({log: found}), file=sys.stderr, flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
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

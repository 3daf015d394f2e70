"""Runs pytorch-lifestream's CoLES and a short run of the default method, on one core each.

python benchmarks/coles.py SHARED PEER_PYTHON [--logs NAME...]

PEER_PYTHON is the interpreter of an environment with pytorch-lifestream 0.7.0. Both are timed
from the history's Parquet file to the trained model, without their imports.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import print_table, run

PEER_OPTIONS = {
    "oulad": "--epochs 2 --slice-min 15 --slice-max 75",
    "completejourney": "--epochs 8",
    "stackexchange_travel": "--epochs 8 --min-len 5 --slice-min 2 --slice-max 50",
    "online_retail": "--epochs 8 --min-len 10 --slice-min 5 --slice-max 100",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("peer_python")
    parser.add_argument("--logs", nargs="+", default=list(PEER_OPTIONS))
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    if len(cores := os.sched_getaffinity(0)) > 1:
        os.sched_setaffinity(0, [min(cores)])
    import sklearn.utils.extmath  # noqa: F401

    import habitus.events.ingestion
    import habitus.model.pretraining

    yardstick, rows = args.shared / "yardstick" / "yardstick.py", []
    for log in args.logs:
        with TemporaryDirectory() as scratch:
            data = args.shared / "data" / log
            history, theirs, ours = (
                Path(scratch, f"{n}.parquet") for n in ("log", "coles", "ours")
            )
            cutoff = run(yardstick, "history", data, history)[0].strip()
            peer = [
                args.peer_python,
                args.shared / "baselines" / "peer_coles.py",
                history,
                cutoff,
                theirs,
            ]
            printed = subprocess.check_output([*peer, *PEER_OPTIONS[log].split()], text=True)
            peer_seconds = json.loads(printed.splitlines()[-1])["train_s"]

            started = time.perf_counter()
            model = habitus.pretrain(history, minutes=0.02)
            seconds = time.perf_counter() - started
            habitus.embed(model, history, ours, at=cutoff)
            scores = [
                json.loads(line)["mean"]
                for line in run(yardstick, "score", data, theirs, ours)[0].splitlines()
            ]
            rows.append(
                [
                    log,
                    scores[0],
                    f"{peer_seconds:.0f}",
                    scores[1],
                    f"{seconds:.1f}",
                    f"{peer_seconds / seconds:.0f}",
                ]
            )
            print(*rows[-1], file=sys.stderr)
    print_table(["Log", "CoLES", "Seconds", "forecast, --minutes 0.02", "Seconds", "Ratio"], rows)


if __name__ == "__main__":
    main()

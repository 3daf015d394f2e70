"""Times MAFN's training beside plain_mafn.py, on a random log of the paper's shape.

python benchmarks/speed_mafn.py [--steps 6]
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import habitus, print_table, run

APPS, CATEGORIES, BATCH = 10_404, 100, 256
# Each action's mean count for a user, and the days that it is spread over.
ACTIONS = {"launch": (535, 13), "install": (168, 89), "uninstall": (174, 89)}


def write_log(file, users):
    """Log-normal lengths and Zipf apps. Each user ends with a burst of launches to predict."""
    rng, parts = np.random.default_rng(0), []
    for action, (mean, days) in [*ACTIONS.items(), ("launch", (ACTIONS["launch"][0] / 2, 0))]:
        lengths = np.maximum(1, (mean * rng.lognormal(-0.5, 1, users)).round()).astype(int)
        apps = ((APPS + 1) ** rng.random(lengths.sum())).astype(np.int64)
        parts.append(pa.table({
            "user": np.arange(users).repeat(lengths),
            "time": 1_700_000_000 - np.ceil(rng.random(len(apps)) * days * 86_400).astype(np.int64),
            "action": pa.repeat(action, len(apps)),
            "item": apps,
            "category": apps % CATEGORIES,
        }))  # fmt: skip
    pq.write_table(pa.concat_tables(parts), file)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=6)
    args = parser.parse_args()
    rows = []
    with TemporaryDirectory() as scratch:
        log, store, model = (Path(scratch, name) for name in ("log.parquet", "store", "model"))
        write_log(log, args.steps * BATCH)
        habitus("ingest", log, "-o", store)
        for dropout in (0.1, 0):
            baseline = Path(__file__).with_name("plain_mafn.py")
            runs = (run(baseline, log, "--dropout", dropout, "--batch", size) for size in (8, 32))
            plain = max(json.loads(one.printed)["train"] for one in runs)
            settings = [
                "preset=paper",
                "cuts=last",
                "validation_share=0",
                "first_stage_epochs=0",
                f"dropout={dropout}",
            ]
            options = [word for setting in settings for word in ("--set", setting)]
            trained = habitus(
                "pretrain",
                store,
                "-o",
                model,
                "--method",
                "mafn",
                "--epochs",
                1,
                "--device",
                "cpu",
                *options,
            )
            rate = trained["examples"] / trained["train_seconds"]
            rows.append(
                [
                    dropout,
                    f"{plain:.1f}",
                    f"{rate:.1f}",
                    f"{rate / plain:.1f}",
                    f"{trained['gib']:.2f}",
                ]
            )
    print_table(["Dropout", "Plain users/s", "Habitus users/s", "Ratio", "Peak GiB"], rows)


if __name__ == "__main__":
    main()

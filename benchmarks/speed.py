"""Times CM-PTM beside the plain PyTorch baseline, on a log of the paper's shape.

python benchmarks/speed.py SHARED [--users 30000] [--device cpu]

SHARED is the folder that holds baselines/plain_cmptm.py and baselines/paper_shaped_log.py.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import habitus, print_table, run


def time_model(baselines, scratch, users, device):
    log, store, model = scratch / "model.parquet", scratch / "store", scratch / "model"
    run(baselines / "paper_shaped_log.py", users, log)
    habitus("ingest", log, "-o", store)
    plain = json.loads(run(baselines / "plain_cmptm.py", "--device", device)[0])
    on_device = ("--device", device)
    trained = habitus(
        "pretrain",
        store,
        "-o",
        model,
        "--method",
        "cm-ptm",
        "--epochs",
        1,
        "--set",
        "cuts=last",
        *on_device,
    )
    embedded = habitus("embed", model, store, "-o", scratch / "users.parquet", *on_device)
    rows = []
    for job, summary, count in (("train", trained, "examples"), ("embed", embedded, "users")):
        rate = summary[count] / summary[f"{job}_seconds"]
        rows.append([
            job, f"{plain[job]:,}", f"{rate:,.0f}", f"{rate / plain[job]:.1f}",
            f"{summary['seconds']:.0f}", f"{summary['gib']:.2f}",
        ])  # fmt: skip
    print_table(
        ["Job", "Plain users/s", "Habitus users/s", "Ratio", "Whole command, s", "Peak GiB"], rows
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--users", type=int, default=30_000)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        time_model(args.shared / "baselines", Path(scratch), args.users, args.device)


if __name__ == "__main__":
    main()

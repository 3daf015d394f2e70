"""Times ingesting a log of the paper's shape, and appending its last hundredth.

python benchmarks/ingest.py SHARED [--users 86000]

SHARED is the folder that holds baselines/paper_shaped_log.py.
"""

import argparse
import shutil
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from harness import habitus as command
from harness import print_table, run

import habitus


def seconds_for(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--users", type=int, default=86_000)
    args = parser.parse_args()
    rows = []
    with TemporaryDirectory() as name:
        scratch = Path(name)
        run(args.shared / "baselines" / "paper_shaped_log.py", args.users, scratch / "log.parquet")
        log = duckdb.read_parquet(str(scratch / "log.parquet"))
        (split,) = log.aggregate("quantile_disc(time, 0.99)::VARCHAR").fetchone()
        for form in ("parquet", "csv"):
            old, new, store = scratch / f"old.{form}", scratch / f"new.{form}", scratch / form
            for file, side in ((old, "<="), (new, ">")):
                getattr(log.filter(f"time {side} '{split}'"), f"write_{form}")(str(file))
            first = command("ingest", old, "-o", store)
            copy = shutil.copytree(store, scratch / f"{form} copy")
            added = command("ingest", new, "-o", store, "--append")
            ingest = habitus.ingest  # loaded before the clock starts
            inside = seconds_for(partial(ingest, new, copy, append=True))
            merging = seconds_for(habitus.Store(store).summary)
            rows.append([
                form, f"{first['events']:,}", f"{first['seconds']:.1f}",
                f"{first['events'] / first['seconds']:,.0f}", f"{first['gib']:.2f}",
                f"{added['appended']:,}",
                *(f"{s:.2f} ({s / first['seconds']:.1%})" for s in (added["seconds"], inside)),
                f"{merging:.1f}",
            ])  # fmt: skip
    header = ["From", "Events", "Seconds", "Events/s", "Peak GiB", "Appended", "Command, s"]
    print_table([*header, "In Python, s", "Merging on read, s"], rows)


if __name__ == "__main__":
    main()

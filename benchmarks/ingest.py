"""Times ingesting a log of the paper's shape, and appending its last hundredth.

python benchmarks/ingest.py [--users 86000]
"""

import argparse
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from harness import habitus as command
from harness import print_table, run, script

import habitus


def seconds_for(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=86_000)
    args = parser.parse_args()
    rows = []
    with TemporaryDirectory() as name:
        scratch = Path(name)
        run(script("paper_shaped"), args.users, scratch / "log.parquet")
        log = duckdb.read_parquet(str(scratch / "log.parquet"))
        (split,) = log.aggregate("quantile_disc(time, 0.99)::VARCHAR").fetchall()[0]
        for form in ("parquet", "csv"):
            old, new, store = scratch / f"old.{form}", scratch / f"new.{form}", scratch / form
            for file, side in ((old, "<="), (new, ">")):
                getattr(log.filter(f"time {side} '{split}'"), f"write_{form}")(str(file))
            first = command("ingest", old, "-o", store)
            added = command("ingest", new, "-o", store, "--append")
            jobs = (
                partial(habitus.ingest, old, store),
                partial(habitus.ingest, new, store, append=True),
            )
            whole, inside = map(seconds_for, jobs)
            merging = seconds_for(habitus.Store(store).summary)
            rows.append([
                form, f"{first['events']:,}", f"{first['seconds']:.1f}",
                f"{first['events'] / first['seconds']:,.0f}", f"{first['gib']:.2f}",
                f"{added['appended']:,}",
                f"{added['seconds']:.2f} ({added['seconds'] / first['seconds']:.1%})",
                f"{inside:.2f} ({inside / whole:.1%})",
                f"{merging:.1f}",
            ])  # fmt: skip
    header = ["From", "Events", "Seconds", "Events/s", "Peak GiB", "Appended", "Command, s"]
    print_table([*header, "In Python, s", "Merging on read, s"], rows)


if __name__ == "__main__":
    main()

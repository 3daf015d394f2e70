"""Takes logs of the paper's shape through ingest, one epoch, embedding and an audience.

python benchmarks/scale.py [--users 30000 300000] [--method cm-ptm]

The paper's size is `--users 1947683`. Files go where TMPDIR says. Memory is a command's own,
without the mapped files. Linux only.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import habitus, print_table, run, script


def measure(args, users, scratch):
    log, store, model = scratch / "log.parquet", scratch / "store", scratch / "model"
    run(script("paper_shaped"), users, log)
    commands = {
        "ingest": (log, "-o", store),
        "pretrain": (store, "-o", model, "--method", args.method, "--epochs=1", "--set=cuts=last"),
        "embed": (model, store, "-o", scratch / "users.parquet"),
        "audience": (model, store, "--task=adopt:20", "-o", scratch / "audience.parquet"),
    }
    for verb, arguments in commands.items():
        summary = habitus(verb, *arguments)
        print(verb, summary, file=sys.stderr, flush=True)
        yield verb, summary


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, nargs="+", default=[30_000, 300_000])
    parser.add_argument("--method", default="cm-ptm")
    args = parser.parse_args()
    rows, first = [], {}
    for users in args.users:
        with TemporaryDirectory() as scratch:
            for verb, summary in measure(args, users, Path(scratch)):
                seconds = summary["seconds"]
                rows.append([
                    f"{users:,}", verb, f"{seconds:.1f}",
                    f"{seconds / first.setdefault(verb, seconds):.1f}",
                    f"{summary['own_gib']:.2f}", f"{summary['disk_gib']:.2f}",
                ])  # fmt: skip
    print_table(
        ["Users", "Command", "Seconds", "Times the first", "Memory, GiB", "Disk, GiB"], rows
    )


if __name__ == "__main__":
    main()

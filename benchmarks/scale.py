"""Takes logs of the paper's shape through ingest, one epoch, embedding and an audience.

python benchmarks/scale.py SHARED [--users 30000 300000] [--method cm-ptm] [--work FOLDER]

The paper's size is `--users 1947683`. Memory is a command's own: it leaves out the mapped files,
which the system keeps in memory only while there is room. Linux only.
"""

import argparse
import re
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import habitus, print_table, run


def measured(folder, *arguments):
    """A command's seconds, its peak GiB of memory, and its peak GiB of new files."""
    before, peaks = shutil.disk_usage(folder).used, [0, 0]

    def watch(pid):
        with suppress(OSError, TypeError):  # how a process that has ended shows
            while True:
                own = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
                now = int(own) * 1024, shutil.disk_usage(folder).used - before
                peaks[:] = map(max, peaks, now)
                time.sleep(0.05)

    summary = habitus(*arguments, watch=watch)
    print(arguments[0], summary, peaks, file=sys.stderr, flush=True)
    return summary["seconds"], peaks[0] / 2**30, peaks[1] / 2**30


def measure(args, users, scratch):
    log, store, model = scratch / "log.parquet", scratch / "store", scratch / "model"
    run(args.shared / "baselines" / "paper_shaped_log.py", users, log)
    one_epoch = "--method", args.method, "--epochs=1", "--set=cuts=last"
    commands = {
        "ingest": (log, "-o", store),
        "pretrain": (store, "-o", model, *one_epoch),
        "embed": (model, store, "-o", scratch / "users.parquet"),
        "audience": (model, store, "--task=adopt:20", "-o", scratch / "audience.parquet"),
    }
    return {verb: measured(scratch, verb, *rest) for verb, rest in commands.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--users", type=int, nargs="+", default=[30_000, 300_000])
    parser.add_argument("--method", default="cm-ptm")
    parser.add_argument("--work", type=Path)
    args = parser.parse_args()
    results = {}
    for users in args.users:
        with TemporaryDirectory(dir=args.work) as scratch:
            results[users] = measure(args, users, Path(scratch))
    first = results[args.users[0]]
    print_table(
        ["Users", "Command", "Seconds", "Times the first", "Memory, GiB", "Disk, GiB"],
        [
            [f"{users:,}", verb, f"{s:.0f}", f"{s / first[verb][0]:.1f}", f"{m:.2f}", f"{d:.2f}"]
            for users, result in results.items()
            for verb, (s, m, d) in result.items()
        ],
    )


if __name__ == "__main__":
    main()

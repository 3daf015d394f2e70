"""Times `recommend`, from a raw log of the paper's shape to every user's list.

python benchmarks/list_scale.py [--users 30000 300000]

The log is simulated: 235 events for each user, and 83,341 items. Files go where TMPDIR says.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import habitus, print_table, run, script


def measure(users):
    with TemporaryDirectory() as scratch:
        log = Path(scratch, "log.parquet")
        run(script("paper_shaped"), users, log)
        found = habitus("recommend", log, "-o", Path(scratch, "lists.parquet"))
    counts = (f"{found[name]:,}" for name in ("users", "items", "rows"))
    return [*counts, f"{found['seconds']:.0f}", f"{found['gib']:.1f}", f"{found['own_gib']:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, nargs="+", default=[30_000, 300_000])
    args = parser.parse_args()
    header = ["Users", "Items", "Rows", "Seconds", "Peak memory, GiB", "Without mapped files"]
    print_table(header, [measure(users) for users in args.users])


if __name__ == "__main__":
    main()

"""Writes DATA, the folder of real logs that the other scripts read.

python benchmarks/write_data.py DOWNLOADS DATA [--logs NAME...] [--no-check]

DOWNLOADS holds the files that docs/datasets.md lists, zipped or not. Each log becomes
DATA/<log>/events.parquet, with users, items or labels beside it. A log that DATA has is left alone.
"""

import argparse
import sys
from pathlib import Path

import pyarrow.parquet as pq

import habitus
from habitus.datasets.public.loading import NAMES
from habitus.staging import staged


def write(log, args):
    tables = habitus.datasets.load(log, args.downloads, check=args.check)
    with staged(args.data / log) as folder:
        folder.mkdir()
        for name, table in tables.items():
            pq.write_table(table, folder / f"{name}.parquet", compression="zstd")
    print(f"{log}: {len(tables['events']):,} events")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--logs", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--no-check", dest="check", action="store_false", help="check=False")
    args, status = parser.parse_args(), 0
    args.data.mkdir(parents=True, exist_ok=True)
    for log in args.logs:
        try:
            if not (args.data / log).exists():
                write(log, args)
        except habitus.HabitusError as error:
            print(error, file=sys.stderr)
            status = 2
    sys.exit(status)


if __name__ == "__main__":
    main()

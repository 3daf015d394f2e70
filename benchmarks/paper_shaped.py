"""A random log with the sizes that the CM-PTM paper reports. There is nothing in it to learn.

python benchmarks/paper_shaped.py USERS FILE

A user has about 235 events, in three sources, and the paper has 1,947,683 users. Lengths are
log-normal, and an app's popularity falls as one over its rank.
"""

import argparse

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

APPS = 83_341
CATEGORIES = 100
MEAN_EVENTS = {"gameapps": 144.93, "appstore": 84.81, "gamecenter": 4.96}
ACTIONS = ("click", "install", "launch", "search", "uninstall")
ACTION_SHARES = {
    "gameapps": (0, 0.1, 0.8, 0, 0.1),
    "appstore": (0.75, 0, 0, 0.25, 0),
    "gamecenter": (0.75, 0, 0, 0.25, 0),
}
PERIOD = np.array(["2023-01-15", "2023-07-14"], "datetime64[s]")
CHUNK_USERS = 10_000


def draw_lengths(rng, source, users):
    # A log-normal's mean is exp(mu + sigma^2 / 2).
    lengths = rng.lognormal(np.log(MEAN_EVENTS[source]) - 0.5, 1, users)
    return np.rint(lengths).astype(int).clip(min=1)


def draw_apps(rng, shape):
    return np.exp(rng.uniform(0, np.log(APPS), shape)).astype(np.int64) - 1


def chunk(first, users):
    """The events of up to CHUNK_USERS of so many users, from `first` on, in no order of time."""
    rng = np.random.default_rng(first)
    ids = np.arange(first, users)[:CHUNK_USERS]
    tables = []
    for source, shares in ACTION_SHARES.items():
        owners = np.repeat(ids, draw_lengths(rng, source, len(ids)))
        apps = draw_apps(rng, len(owners))
        columns = {
            "user": owners,
            "time": rng.integers(*PERIOD.astype(np.int64), len(owners)).astype(PERIOD.dtype),
            "source": pa.repeat(source, len(owners)),
            "action": pa.array(ACTIONS).take(rng.choice(len(ACTIONS), len(owners), p=shares)),
            "item": apps,
            "category": apps % CATEGORIES,
        }
        tables.append(pa.table(columns))
    return pa.concat_tables(tables)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("users", type=int)
    parser.add_argument("file")
    args = parser.parse_args()
    with pq.ParquetWriter(args.file, chunk(0, 1).schema, compression="zstd") as writer:
        for first in range(0, args.users, CHUNK_USERS):
            writer.write_table(chunk(first, args.users))


if __name__ == "__main__":
    main()

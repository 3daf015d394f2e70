"""Checks every method on a GPU against the CPU, and times CM-PTM beside plain PyTorch there.

python benchmarks/gpu.py [--users 1947683] [--parts agreement speed] [--methods NAME...]

It needs neither DuckDB nor LightGBM, and fails if the devices disagree.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import paper_shaped
import pyarrow as pa
import pyarrow.compute as pc
from gpu_agreement import check_agreement
from harness import habitus, print_table, run, script

from habitus.schema import SCHEMA
from habitus.store.parts import STORE_FORMAT, schema_entries, write_arrow, write_columns

COMPARED_USERS, BATCH_SIZES = 2000, (256, 512)


def write_store(users, folder):
    """The paper-shaped log as a store, without the reader that needs DuckDB."""
    names = {
        "source": pa.array(sorted(paper_shaped.MEAN_EVENTS)),
        "action": pa.array(sorted(paper_shaped.ACTIONS)),
        "item": pa.array(sorted(range(paper_shaped.APPS), key=str)),
        "category": pa.array(sorted(range(paper_shaped.CATEGORIES), key=str)),
    }
    dtypes = {f: SCHEMA[f].dtype(len(names.get(f, ()))) for f in ("time", *names)}

    def sorted_chunk(first):
        events = paper_shaped.chunk(first, users)
        seconds, user = events["time"].to_numpy().astype(np.int64), events["user"].to_numpy()
        columns = {"time": seconds * 10**6}
        columns |= {f: 1 + pc.index_in(events[f], known).to_numpy() for f, known in names.items()}
        order = np.argsort(user << 32 | seconds)
        return np.bincount(user - first), {
            f: c[order].astype(dtypes[f]) for f, c in columns.items()
        }

    with ThreadPoolExecutor() as pool:
        firsts = range(0, users, paper_shaped.CHUNK_USERS)
        lengths, chunks = zip(*pool.map(sorted_chunk, firsts), strict=True)
    offsets, ids = np.append(0, np.concatenate(lengths).cumsum()), pa.array(np.arange(users))
    tables = {"users": pa.table({"user": ids, "key": ids.cast(pa.string())})}
    for field, known in names.items():
        events = sum(np.bincount(chunk[field], minlength=len(known) + 1) for chunk in chunks)
        tables[field] = pa.table({"name": known.cast(pa.string()), "events": events[1:]})
    with STORE_FORMAT.write(folder) as (new, manifest):
        duplicates = write_columns(chunks, dtypes, int(offsets[-1]), new)
        np.save(new / "offsets.npy", offsets)
        for name, table in tables.items():
            write_arrow(table.to_reader(), new / name)
        manifest["first_time"] = min(int(chunk["time"].min()) for chunk in chunks)
        manifest["last_time"] = max(int(chunk["time"].max()) for chunk in chunks)
        reading = {"rows_read": int(offsets[-1]), "rows_skipped": 0, "duplicates": duplicates}
        reading |= {"columns": {}, "unused_columns": []}
        manifest |= schema_entries(SCHEMA, dtypes) | {"reading": reading}
    print(f"{users:,} users, {offsets[-1]:,} events\n", flush=True)
    return folder


def time_cm_ptm(store, device, scratch):
    on_device, model, rows = ("--device", device), scratch / "model", []

    def add_row(job, plain, count, seconds, summary):
        rate, times = count / seconds, (f"{s:.1f}" for s in (seconds, summary["seconds"]))
        rows.append([job, f"{plain:,}", f"{rate:,.0f}", f"{rate / plain:.1f}", *times])

    for size in BATCH_SIZES:
        plain = run(script("plain_cmptm"), *on_device, "--batch", size, "--steps", 20)
        plain = json.loads(plain.printed)
        settings = ["--method=cm-ptm", "--epochs=1", "--set=cuts=last", f"--set=batch_size={size}"]
        done = habitus("pretrain", store, "-o", model, *settings, *on_device)
        add_row(
            f"Train, batch {size}", plain["train"], done["examples"], done["train_seconds"], done
        )
    done = habitus("embed", model, store, "-o", scratch / "users.parquet", *on_device)
    add_row("Embed", plain["embed"], done["users"], done["embed_seconds"], done)
    header = ["Users a second", "Plain CM-PTM", "Habitus", "Ratio", "Seconds", "Whole command"]
    print_table(header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1_947_683)
    parser.add_argument("--device", default="cuda")
    parts = ["agreement", "speed"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--methods", nargs="+", help="to check for agreement; by default, all")
    args = parser.parse_args()
    with TemporaryDirectory() as name:
        scratch = Path(name)
        if "agreement" in args.parts:
            store = write_store(min(args.users, COMPARED_USERS), scratch / "small")
            check_agreement(store, args.device, args.methods)
        if "speed" in args.parts:
            store = write_store(args.users, scratch / "large")
            time_cm_ptm(store, args.device, scratch)


if __name__ == "__main__":
    main()

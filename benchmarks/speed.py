"""Times methods beside the plain PyTorch CM-PTM, on a log of the paper's shape.

python benchmarks/speed.py [--users 30000] [--methods NAME...] [--set K=V]

This is for a CPU; gpu.py is for a GPU.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

from harness import habitus, print_table, run, script

COUNTED_USERS = 10_000


def floor(folder, store):
    """For a CM-PTM: the least operations that one user's attention takes, and the CPU's rate."""
    import torch

    from habitus import Store, load
    from habitus.history.window import HistoryWindow

    store, model = Store(store), load(folder)
    batch = model.batch(HistoryWindow.before(store, store.last_time + 1)[:COUNTED_USERS])
    dim, heads = model.config.dim, model.config.heads
    queries = 1 + batch.offsets.diff().view(len(batch), -1)
    keys = torch.stack([queries, queries.sum(1, keepdim=True) - queries])
    # Either the keys are projected, or their projection is folded into the queries'.
    projected = (queries + keys) * dim**2 + queries * keys * dim
    folded = queries * heads * dim * (dim + keys)
    square = torch.ones(2048, 2048)
    seconds = min(repeat(lambda: float((square @ square)[0, 0]), number=1, repeat=10))
    return 2 * int(projected.minimum(folded).sum()) / len(batch), 2 * 2048**3 / seconds


def measure(args, scratch):
    on_device = "--device", "cpu"
    log, store, model = scratch / "log.parquet", scratch / "store", scratch / "model"
    run(script("paper_shaped"), args.users, log)
    habitus("ingest", log, "-o", store)
    plain = json.loads(run(script("plain_cmptm"), *on_device)[0])
    settings = ["--epochs=1", *(f"--set={pair}" for pair in ["cuts=last", *args.set])]
    speeds = []
    for method in args.methods:
        trained = habitus("pretrain", store, "-o", model, "--method", method, *settings, *on_device)
        embedded = habitus("embed", model, store, "-o", scratch / "users.parquet", *on_device)
        for job, summary, count in (("train", trained, "examples"), ("embed", embedded, "users")):
            rate = summary[count] / summary[f"{job}_seconds"]
            speeds.append([
                f"{method}, {job}", f"{plain[job]:,}", f"{rate:,.0f}", f"{rate / plain[job]:.1f}",
                *(f"{summary[name]:.1f}" for name in (f"{job}_seconds", "seconds", "gib")),
            ])  # fmt: skip
        if method == "cm-ptm":
            work, rate = floor(model, store)
            print(
                f"CM-PTM's attention needs {work / 1e6:.1f} MFLOP a user, and three times that to "
                f"train. At {rate / 1e9:.0f} GFLOPS in float32, the floor in users a second is "
                f"{rate / work / 3:,.0f} in training and {rate / work:,.0f} in embedding.\n"
            )
    print_table(
        ["Users a second", "Plain CM-PTM", "Habitus", "Ratio", "Seconds", "Whole command", "GiB"],
        speeds,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=30_000)
    parser.add_argument("--methods", nargs="+", default=["cm-ptm"])
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        measure(args, Path(scratch))


if __name__ == "__main__":
    main()

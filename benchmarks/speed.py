"""Times methods beside the plain PyTorch CM-PTM, on a log of the paper's shape.

python benchmarks/speed.py SHARED [--users 30000] [--device cuda] [--methods NAME...] [--set K=V]

SHARED is the folder that holds baselines/plain_cmptm.py and baselines/paper_shaped_log.py. On a GPU
it times cm-ptm, mafn and forecast, and fails if a model trained there disagrees with the CPU.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

from harness import habitus, print_table, run

MAX_DIFFERENCE, COMPARED_USERS, COUNTED_USERS = 1e-3, 256, 10_000


def differences(folder, store, device):
    """Between the device and the CPU, relative to the largest: of vectors, and of gradients."""
    import torch

    from habitus import Store, load
    from habitus.history.window import HistoryWindow

    store, results = Store(store), []
    history = HistoryWindow.before(store, store.last_time + 1)[:COMPARED_USERS]
    for where in map(torch.device, ("cpu", device)):
        model = load(folder)
        vectors = model.method.to(where).vector(model.batch(history).to(where))
        vectors.square().sum().backward()
        grads = [w.grad.to_dense().ravel() for w in model.method.parameters() if w.grad is not None]
        results.append([vectors.detach().cpu(), torch.cat(grads).cpu()])
    return [float((a - b).abs().max() / a.abs().max()) for a, b in zip(*results, strict=True)]


def floor(folder, store, device):
    """For a CM-PTM: the least operations that one user's attention takes, and the device's rate."""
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
    square = torch.ones(2048, 2048, device=device)
    seconds = min(repeat(lambda: float((square @ square)[0, 0]), number=1, repeat=10))
    return 2 * int(projected.minimum(folded).sum()) / len(batch), 2 * 2048**3 / seconds


def measure(args, scratch):
    baselines, on_device = args.shared / "baselines", ("--device", args.device)
    log, store, model = scratch / "log.parquet", scratch / "store", scratch / "model"
    run(baselines / "paper_shaped_log.py", args.users, log)
    habitus("ingest", log, "-o", store)
    plain = json.loads(run(baselines / "plain_cmptm.py", *on_device)[0])
    settings = ["--epochs=1", *(f"--set={pair}" for pair in ["cuts=last", *args.set])]
    speeds, gaps = [], {}
    for method in args.methods or ["cm-ptm", *["mafn", "forecast"] * (args.device != "cpu")]:
        trained = habitus("pretrain", store, "-o", model, "--method", method, *settings, *on_device)
        embedded = habitus("embed", model, store, "-o", scratch / "users.parquet", *on_device)
        for job, summary, count in (("train", trained, "examples"), ("embed", embedded, "users")):
            rate = summary[count] / summary[f"{job}_seconds"]
            speeds.append([
                f"{method}, {job}", f"{plain[job]:,}", f"{rate:,.0f}", f"{rate / plain[job]:.1f}",
                *(f"{summary[name]:.1f}" for name in (f"{job}_seconds", "seconds", "gib")),
            ])  # fmt: skip
        if method == "cm-ptm":
            work, rate = floor(model, store, args.device)
            print(
                f"CM-PTM's attention needs {work / 1e6:.1f} MFLOP a user, and three times that to "
                f"train. At {rate / 1e9:.0f} GFLOPS in float32, the floor in users a second is "
                f"{rate / work / 3:,.0f} in training and {rate / work:,.0f} in embedding.\n"
            )
        gaps[method] = differences(model, store, args.device)
    print_table(
        ["Users a second", "Plain CM-PTM", "Habitus", "Ratio", "Seconds", "Whole command", "GiB"],
        speeds,
    )
    if args.device != "cpu":
        rows = [[method, *(f"{gap:.1e}" for gap in own)] for method, own in gaps.items()]
        print_table(["Difference from the CPU", "Vectors", "Gradients"], rows)
    if not all(gap < MAX_DIFFERENCE for own in gaps.values() for gap in own):
        raise SystemExit(f"{args.device} disagrees with the CPU.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--users", type=int, default=30_000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        measure(args, Path(scratch))


if __name__ == "__main__":
    main()

"""Times the default method from a raw file to vectors, and `evaluate`, as whole commands.

python benchmarks/end_to_end.py DATA [--logs NAME...] [--evaluate-users 30000]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from harness import habitus, print_table
from logs import SPECS, logs_in


def time_evaluate(scratch, users):
    log, profile, model = scratch / "log.parquet", scratch / "profile.parquet", scratch / "model"
    events = habitus("simulate", "-o", log, "--profile", profile, "--users", users)["events"]
    habitus("pretrain", log, "-o", model, "--until", "2023-07-15", "--epochs", 1)
    game = pl.read_parquet(log)["item"].mode()[0]
    tasks = [f"adopt:{game}", "churn", "attribute:gender"]
    scored = habitus(
        "evaluate",
        log,
        "--model",
        model,
        "--task",
        *tasks,
        "--profile",
        profile,
        "-o",
        scratch / "report",
    )
    row = [
        f"{users:,}",
        f"{events:,}",
        " ".join(tasks),
        f"{scored['seconds']:.0f}",
        f"{scored['gib']:.1f}",
    ]
    print_table(["Simulated users", "Events", "Tasks", "evaluate, s", "Peak GiB"], [row])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--logs", nargs="*")
    parser.add_argument("--evaluate-users", type=int, default=30_000, help="0 leaves that out")
    args = parser.parse_args()
    rows = []
    with TemporaryDirectory() as name:
        scratch = Path(name)
        for log in logs_in(args.data) if args.logs is None else args.logs:
            events, cutoff = args.data / log / "events.parquet", SPECS[log].cutoff.isoformat()
            trained = habitus("pretrain", events, "-o", scratch / "model", "--until", cutoff)
            embedded = habitus(
                "embed", scratch / "model", events, "-o", scratch / "users.parquet", "--at", cutoff
            )
            seconds = (
                trained["seconds"],
                embedded["seconds"],
                trained["seconds"] + embedded["seconds"],
            )
            rows.append(
                [log, *(f"{s:.0f}" for s in seconds), f"{max(trained['gib'], embedded['gib']):.1f}"]
            )
        print_table(["Log", "pretrain, s", "embed, s", "Both", "Peak GiB"], rows)
        if args.evaluate_users:
            time_evaluate(scratch, args.evaluate_users)


if __name__ == "__main__":
    main()

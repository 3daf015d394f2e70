"""After a kill or a full disk, an output is the old one or the new one, and the next run works."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from logs import CUTOFF

import habitus


@pytest.mark.parametrize(
    ("output", "command"),
    [
        ("store", "ingest more.csv -o store"),
        ("store", "ingest day.csv -o store --append"),
        ("store", "ingest more.csv -o store --append"),  # so much that the parts are merged
        ("model", "pretrain store -o model --epochs 1 --set cuts=1 --set hidden=8 --set topics=2"),
        ("users.parquet", "embed model store -o users.parquet"),
    ],
)
def test_a_kill_or_a_full_disk_at_any_point(log, tmp_path, output, command):
    (folder := tmp_path / "start").mkdir()
    store = habitus.ingest(log[:700], folder / "store")
    log[700:1000].to_csv(folder / "day.csv", index=False)
    log[700:].to_csv(folder / "more.csv", index=False)
    model = habitus.pretrain(store, output=folder / "model", until=CUTOFF, epochs=1, hidden=8)
    habitus.embed(model, store, folder / "users.parquet", at=CUTOFF)

    result = subprocess.run(
        [sys.executable, Path(__file__).with_name("faults.py"), folder, output, *command.split()],
        capture_output=True, text=True, env=os.environ | {"TMPDIR": str(tmp_path)},
    )  # fmt: skip
    assert "Traceback" not in result.stderr
    first, *runs = map(json.loads, result.stdout.splitlines())
    *killed, whole, full, less_full = runs
    old, new = first["before"], whole["after"]
    assert "unreadable" not in (old, new) and old != new and whole["status"] == 0
    assert {run["status"] for run in killed} == {-signal.SIGKILL}
    assert {run["after"] for run in killed} == {old, new}
    assert [(run["status"], run["after"]) for run in (full, less_full)] == [(2, old)] * 2
    assert all((run["again"], run["in_the_end"], run["litter"]) == (0, new, []) for run in runs)

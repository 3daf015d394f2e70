"""A replacement keeps its modes, and a killed writer's scratch folder is cleared."""

import os
import signal
import stat
import subprocess
import sys

import pytest
from logs import QUICK

import habitus


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_modes_are_kept_and_new_files_follow_the_umask(log, usual_umask, tmp_path):
    habitus.ingest(log[:500], folder := tmp_path / "store")
    habitus.pretrain(folder, output=tmp_path / "model", **QUICK)
    assert {mode(file) for file in tmp_path.glob("*/*")} == {0o644}
    folder.chmod(0o700)
    (folder / "users.arrow").chmod(0o600)
    for change in (
        lambda: habitus.ingest(log[500:510], folder, append=True),
        lambda: habitus.ingest(log[510:], folder, append=True),
        lambda: habitus.forget(folder, [3]),
    ):
        change()
        assert mode(folder) == 0o700
        assert {mode(file) for file in folder.rglob("users.arrow")} == {0o600}


def test_the_next_run_clears_a_killed_ones_copy_of_the_log(log, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    log.to_csv(file := tmp_path / "log.csv")
    code = "import os, sys; from habitus.io.opening import open_log\n"
    code += "with open_log(sys.argv[1]): os.kill(os.getpid(), 9)"
    environment = os.environ | {"TMPDIR": str(temporary)}
    killed = subprocess.run([sys.executable, "-c", code, file], env=environment)
    assert killed.returncode == -signal.SIGKILL and list(temporary.rglob("time.npy"))
    subprocess.run([sys.executable, "-m", "habitus", "inspect", file], env=environment, check=True)
    assert not list(temporary.iterdir())

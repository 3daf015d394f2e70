"""Damage is found, access is kept, and nothing is left lying about."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys

import pytest
from logs import CUTOFF, QUICK

import habitus
from habitus import HabitusError
from habitus.store.parts import STORE_FORMAT


@pytest.fixture(scope="module")
def saved(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    habitus.ingest(log[:1400], folder / "store")
    store = habitus.ingest(log[1400:], folder / "store", append=True)
    habitus.pretrain(store, output=folder / "model", until=CUTOFF, **QUICK)
    return folder


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("place", [0.02, 0.5, 0.99])
def test_a_changed_byte_in_any_file_is_found(saved, place, tmp_path):
    copy = shutil.copytree(saved, tmp_path / "copy")
    files = [file for file in copy.glob("*/**/*") if file.is_file()]
    assert len(files) > 25
    for file in files:
        whole = file.read_bytes()
        changed = bytearray(whole)
        changed[int(place * len(whole))] ^= 1
        file.write_bytes(changed)
        with pytest.raises(HabitusError, match=file.name):
            if "checkpoint" in file.name:
                habitus.pretrain(copy / "store", output=copy / "model", resume=True)
            habitus.load(copy / "model").embed(copy / "store")
        file.write_bytes(whole)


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


def test_what_finder_leaves_does_not_block_a_store(log, tmp_path):
    habitus.ingest(log[:500], tmp_path)
    (tmp_path / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    assert len(habitus.ingest(log[500:], tmp_path, append=True)) == len(log)
    (tmp_path / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    assert habitus.forget(tmp_path, [3])["users_removed"] == 1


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


def test_a_column_from_a_later_release_is_passed_over_but_never_dropped(log, tmp_path):
    habitus.ingest(log, tmp_path)
    manifest = json.loads((tmp_path / "store.json").read_text())
    manifest["schema"]["discount"] = "number"
    STORE_FORMAT.write_manifest(manifest, tmp_path / "store.json")
    assert habitus.inspect(tmp_path)["events"] == len(log)
    with pytest.raises(HabitusError, match=r"'discount'.*Upgrade"):
        habitus.forget(tmp_path, [3])

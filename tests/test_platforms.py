"""What Linux can show of Windows, macOS and containers."""

import gc
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pytest
from logs import QUICK

import habitus
from habitus import HabitusError
from habitus.prediction.boosting import lightgbm_settings
from habitus.training.devices import choose_device

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def refused(monkeypatch, tmp_path):
    """Windows's rule: nothing that is mapped or open is renamed, replaced or deleted.

    Lists the paths that it has refused.
    """
    paths = []

    def in_use():
        maps = Path("/proc/self/maps").read_text().splitlines()
        held = [Path(line.split(maxsplit=5)[-1]) for line in maps if str(tmp_path) in line]
        return held + [fd.resolve() for fd in Path("/proc/self/fd").iterdir() if fd.is_file()]

    def guarded(call):
        def guard(*given, dir_fd=None):
            folder = Path(f"/proc/self/fd/{dir_fd}" if dir_fd else "")
            for path in ((folder / name).resolve() for name in given):
                if path.suffix != ".lock" and any(f.is_relative_to(path) for f in in_use()):
                    paths.append(path)
                    raise PermissionError(13, "Access is denied", str(path))
            return call(*given, **({"dir_fd": dir_fd} if dir_fd else {}))

        return guard

    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    gc.disable()  # a map that only a collection frees is still in the way
    yield paths
    gc.enable()


def test_no_file_is_mapped_while_a_store_is_rewritten(log, refused, tmp_path):
    log[:500].to_csv(first := tmp_path / "first.tsv", sep="\t")
    habitus.ingest(first, folder := tmp_path / "store")
    habitus.ingest(log[500:510], folder, append=True)
    store = habitus.Store(folder)
    assert habitus.forget(store, [3])["events"] == len(store) < 510
    with pytest.raises(HabitusError, match=r"Cannot replace .*close"):
        habitus.ingest(log, folder)
    assert refused.pop() == folder
    store.close()
    assert len(habitus.ingest(log[400:], folder, append=True, overlap="skip").parts) == 1
    habitus.forget(folder, [4])
    assert not refused


def test_no_file_is_mapped_while_a_model_is_rewritten(store, refused, tmp_path):
    habitus.pretrain(store, output=(folder := tmp_path / "model"), **QUICK)
    habitus.pretrain(store, output=folder, resume=True, **QUICK | {"epochs": 3})
    habitus.load(folder).save(folder)
    assert not refused


def test_a_temporary_store_that_was_in_use_is_cleared_later(log, refused, tmp_path):
    habitus.inspect(log)
    assert refused and list(tmp_path.glob("tmp/*/store/time.npy"))
    habitus.ingest(log, tmp_path / "store")
    assert not list(tmp_path.glob("tmp/*"))


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_reading_trees_starts_no_threads(tmp_path):
    x = np.random.default_rng(0).random((99, 3))
    trees = lightgbm.train(lightgbm_settings(x.shape, 0), lightgbm.Dataset(x, x[:, 0]), 9)
    trees.save_model(file := tmp_path / "trees.txt")
    run = python(
        "import os; from habitus.prediction.boosting import parse_booster\n"
        f"before = os.listdir('/proc/self/task'); parse_booster(open({str(file)!r}).read())\n"
        "print(len(os.listdir('/proc/self/task')) - len(before))",
        OMP_NUM_THREADS="4",
    )
    assert run.stdout == "0\n", run.stderr


def test_a_missing_openmp_is_named(tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('Library not loaded: libomp.dylib')")
    code = f"import sys; sys.path[:0] = [{str(tmp_path)!r}]; import habitus.prediction.boosting"
    assert "brew install libomp" in python(code).stderr.splitlines()[-1]


def test_apples_gpu_gives_way_to_the_cpu(capsys):
    assert choose_device("mps").type == "cpu"
    assert "uses the CPU" in capsys.readouterr().err


def test_a_home_that_cannot_be_written():
    unwritable = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), "/proc/nobody")
    run = python(
        "import habitus, habitus.evaluation.report.charts; from habitus.nn.kernels import kernel\n"
        "habitus.inspect(habitus.simulate(20).events)\n"
        "print(kernel(lambda x: x + 1)(1))",  # with no folder for a cache, as if read-only
        **unwritable,
    )
    assert run.stdout == "2\n", run.stderr

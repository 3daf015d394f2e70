"""The package as a user gets it: built from the sdist, with no extras, outside the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = os.environ.get("WHEEL_PYTHON", sys.executable)
VERSION = subprocess.check_output([PYTHON, "--version"], text=True).split()[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def habitus(wheel, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    subprocess.run([PYTHON, "-m", "venv", home / "venv"], check=True)
    scripts, pins = home / "venv" / "bin", ROOT / "constraints.txt"
    subprocess.run(
        [
            scripts / "pip",
            "install",
            "-q",
            "--no-compile",
            "--only-binary=:all:",
            "-c",
            pins,
            wheel,
        ],
        check=True,
    )
    return lambda line: subprocess.run(
        [scripts / "habitus", *line.split()], cwd=home, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def demo(habitus):
    result = habitus("demo -o demo --json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_wheel_has_its_types_and_nothing_but_the_package(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert "habitus/py.typed" in names
    assert all(name.startswith(("habitus/", "habitus-")) for name in names)


def test_the_demo_runs(demo):
    assert VERSION.startswith("3.15.") or not os.environ.get("CI")
    assert demo["tasks"][2]["sets"]["vectors"]["estimate"]["low"] > 0.8
    assert (
        demo["backtest"]["simulated"]
        and demo["backtest"]["tasks"][0]["metric"]["predictor"]["low"] > 0.8
    )
    assert [task["task"] for task in demo["scores"]["tasks"]] == ["churn", "events"]


@pytest.mark.parametrize(
    "line",
    [
        "pretrain demo/events.parquet -o tuned --method cm-ptm --minutes 0.01",
        "embed demo/model demo/events.parquet -o users.csv",
        "audience demo/model demo/events.parquet --task churn -o leaving.parquet",
        "similar demo/users.parquet --to 1",
        "inspect demo/model demo/events.parquet",
    ],
)
def test_the_main_job_needs_no_extra(habitus, demo, line):
    result = habitus(line)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("serve demo/model", "serve"),
        ("demo -o groceries --data complete-journey", "datasets"),
        ("export demo/model -o exported", "onnx"),
        ("ingest demo/events.parquet -o store --ray auto", "ray"),
    ],
)
def test_a_missing_extra_is_named(habitus, demo, line, extra):
    result = habitus(line)
    assert result.returncode == 2 and f"pip install '.[{extra}]'" in result.stderr
    needs_older = extra in ("onnx", "ray") and not VERSION.startswith("3.14.")
    assert ("needs Python 3.14" in result.stderr) == needs_older

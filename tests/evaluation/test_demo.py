"""What the demo may replace. tests/cli runs it whole."""

import sys

import pyarrow as pa
import pytest

import habitus
from habitus.evaluation.evaluation import EVALUATION
from habitus.evaluation.files import write_files
from habitus.outputs import read_metadata, write_table

ROWS = pa.table({"user": [1]})


class ReadyToTrain(Exception): ...


@pytest.fixture(autouse=True)
def no_training(monkeypatch):
    def stop(*_):
        raise ReadyToTrain

    monkeypatch.setattr(sys.modules[habitus.demo.__module__], "open_log", stop)


def test_it_takes_over_an_earlier_demos_folder(tmp_path):
    write_files(EVALUATION, tmp_path, "earlier", [], ROWS, {"simulated": True})
    write_table(tmp_path / "events.parquet", "example events", ROWS)
    with pytest.raises(ReadyToTrain):
        habitus.demo(tmp_path, users=5)
    assert (tmp_path / "vectors" / "report.html").read_text() == "earlier"
    assert read_metadata(tmp_path / "events.parquet")["kind"] == "simulated events"


def test_it_leaves_a_users_own_report_and_log_alone(tmp_path):
    write_files(EVALUATION, tmp_path / "report", "mine", [], ROWS, {"simulated": False})
    (tmp_path / "events.parquet").write_text("mine")
    for file in (tmp_path / "report" / "report.html", tmp_path / "events.parquet"):
        with pytest.raises(habitus.HabitusError, match="will not be replaced"):
            habitus.demo(file.parent, users=5)
        assert file.read_text() == "mine"

"""Outputs are whole or absent, damage is noticed, and nothing foreign is replaced."""

import json
import pickle
import shutil
import zlib

import pyarrow.parquet as pq
import pytest
from logs import CUTOFF, QUICK

import habitus
from habitus import HabitusError
from habitus.model import vectors
from habitus.model.folder import MODEL_FORMAT
from habitus.model.vector_table import VectorTable


@pytest.fixture(scope="module")
def model(store):
    return habitus.pretrain(store, **QUICK)


@pytest.fixture(params=["store", "model"])
def saved(request, store, model, tmp_path):
    """A folder, its manifest, and the function that opens it."""
    folder = tmp_path / request.param
    if request.param == "store":
        return shutil.copytree(store.folder, folder), folder / "store.json", habitus.Store
    model.save(folder)
    return folder, folder / "model.json", habitus.load


def test_a_truncated_file_is_named(saved):
    folder, _, open_folder = saved
    for file in folder.iterdir():
        whole = file.read_bytes()
        file.write_bytes(whole[:-5])
        with pytest.raises(HabitusError, match=file.name):
            open_folder(folder)
        file.write_bytes(whole)


def test_a_newer_format_is_refused(saved):
    folder, manifest, open_folder = saved
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(HabitusError, match=r"version 99.*up to version 2"):
        open_folder(folder)


def test_a_model_holds_no_user_ids(log, tmp_path):
    habitus.pretrain(log.assign(user="secret-" + log.user.astype(str)), output=tmp_path, **QUICK)
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())
    assert "secret" not in str(pq.read_table(tmp_path / "vocabulary.parquet").to_pylist())


def test_foreign_files_and_folders_are_never_replaced(log, model, tmp_path):
    log.to_parquet(events := tmp_path / "events.parquet")
    before = events.read_bytes()
    for output in (events, tmp_path):
        with pytest.raises(HabitusError, match="will not be replaced"):
            habitus.ingest(events, output)
        with pytest.raises(HabitusError, match="will not be replaced"):
            habitus.pretrain(events, output=output)
        with pytest.raises(HabitusError, match="will not be replaced"):
            habitus.embed(model, events, output)
    assert list(tmp_path.iterdir()) == [events]
    assert events.read_bytes() == before


def test_a_file_kept_in_a_model_folder_is_not_deleted(model, tmp_path):
    model.save(tmp_path)
    model.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(HabitusError, match=r"notes\.txt"):
        model.save(tmp_path)


def test_a_failure_halfway_leaves_the_earlier_table(model, store, tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "BATCH_USERS", 8)
    monkeypatch.setattr(vectors, "TABLE_FLOATS", 1)
    output = tmp_path / "users.parquet"
    habitus.embed(model, store, output)
    assert pq.ParquetFile(output).num_row_groups == 8
    assert pq.read_table(output).to_pydict() == model.embed(store).to_pydict()

    before, tables = output.read_bytes(), VectorTable.tables

    def fail_after_one(*arguments):
        yield next(tables(*arguments))
        raise OSError("No space left on device")

    monkeypatch.setattr(VectorTable, "tables", fail_after_one)
    with pytest.raises(OSError, match="No space"):
        habitus.embed(model, store, output, wide=True)
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_bytes() == before


def test_a_log_that_the_model_does_not_know_is_refused(model, log):
    with pytest.raises(HabitusError, match=r"source 100\.0%.*item 0\.0%"):
        model.embed(log.assign(item="other " + log.item))
    with pytest.raises(HabitusError, match=r"source 0\.0%"):
        model.embed(log.head(5).drop(columns="source"))


def test_a_model_that_saw_past_the_cutoff_says_so(model, store, tmp_path):
    for at, expected in ((CUTOFF, True), (None, False)):
        summary = habitus.embed(
            model, store, tmp_path / "users.parquet", at, allow_later_model=True
        )
        assert summary["model_saw_later_events"] is expected


def test_ids_in_a_csv_of_users_take_the_logs_type(model, log, tmp_path):
    (file := tmp_path / "wanted.csv").write_text("Device\n3\n1\n")
    named = {"columns": {"user": "Device"}, "users": file}
    renamed = log.rename(columns={"user": "Device"})
    assert model.embed(renamed, **named)["user"].to_pylist() == [3, 1]
    assert model.embed(renamed.astype({"Device": str}), **named)["user"].to_pylist() == ["3", "1"]


def test_loading_a_model_runs_nothing_from_it(model, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    model.save(folder := tmp_path / "model")
    manifest = json.loads((folder / "model.json").read_text())
    (folder / "weights.safetensors").write_bytes(pickled := pickle.dumps(Payload()))
    manifest["files"]["weights.safetensors"] = len(pickled)
    manifest["checksums"]["weights.safetensors"] = zlib.crc32(pickled)
    for change, message in (({}, "model in .* is damaged"), ({"method": "os.system"}, "no method")):
        MODEL_FORMAT.write_manifest(manifest | change, folder / "model.json")
        with pytest.raises(HabitusError, match=message):
            habitus.load(folder)
    assert not (tmp_path / "ran").exists()

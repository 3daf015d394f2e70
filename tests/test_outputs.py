"""Outputs are complete or absent, damage is noticed, and nothing foreign is replaced."""

import json
import shutil

import pyarrow.parquet as pq
import pytest
from logs import CUTOFF, QUICK

import habitus
from habitus import HabitusError
from habitus.model import vectors
from habitus.model.vector_table import VectorTable


@pytest.fixture(scope="module")
def originals(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    habitus.ingest(log[:1400], folder / "store")
    store = habitus.ingest(log[1400:], folder / "store", append=True)
    habitus.pretrain(store, output=folder / "model", until=CUTOFF, **QUICK)
    return folder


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


@pytest.mark.parametrize("fraction", [0.02, 0.5, 0.99])
def test_a_changed_byte_in_any_file_is_found(originals, fraction, tmp_path):
    copy = shutil.copytree(originals, tmp_path / "copy")
    files = [file for file in copy.glob("*/**/*") if file.is_file()]
    assert len(files) > 25
    for file in files:
        whole = file.read_bytes()
        changed = bytearray(whole)
        changed[int(fraction * len(whole))] ^= 1
        file.write_bytes(changed)
        with pytest.raises(HabitusError, match=file.name):
            if "checkpoint" in file.name:
                habitus.pretrain(copy / "store", output=copy / "model", resume=True)
            habitus.load(copy / "model").embed(copy / "store")
        file.write_bytes(whole)


def test_what_finder_leaves_does_not_block_a_store(log, tmp_path):
    habitus.ingest(log[:500], tmp_path)
    (tmp_path / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    assert len(habitus.ingest(log[500:], tmp_path, append=True)) == len(log)
    (tmp_path / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    assert habitus.forget(tmp_path, [3])["users_removed"] == 1

"""A model's folder holds no ids and no code."""

import json
import pickle
import zlib

import pyarrow.parquet as pq
import pytest
from logs import QUICK

import habitus
from habitus import HabitusError
from habitus.model.folder import MODEL_FORMAT


@pytest.fixture(scope="module")
def model(store):
    return habitus.pretrain(store, **QUICK)


def test_a_model_holds_no_user_ids(log, tmp_path):
    habitus.pretrain(log.assign(user="secret-" + log.user.astype(str)), output=tmp_path, **QUICK)
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())
    assert "secret" not in str(pq.read_table(tmp_path / "vocabulary.parquet").to_pylist())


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

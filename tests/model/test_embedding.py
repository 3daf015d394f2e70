"""Vectors in files."""

import numpy as np
import pandas as pd
import pytest
from logs import CUTOFF, matrix

import habitus
from habitus import HabitusError
from habitus.outputs import read_metadata


def test_an_input_is_never_the_output(store, model, tmp_path):
    model.save(folder := tmp_path / "model")
    habitus.embed(model, store, table := tmp_path / "users.parquet")
    for write in (
        lambda: habitus.pretrain(store, start_from=folder, output=folder),
        lambda: habitus.finetune(folder, store, "churn", output=folder),
        lambda: habitus.embed(model, store, table, users=table),
    ):
        with pytest.raises(HabitusError, match="is an input"):
            write()


def test_wide_tables_and_csv_name_their_model_and_cutoff(model, log, tmp_path):
    log = log.assign(user=log.user.map(lambda user: f"=CMD({user})" if user < 2 else f"用户{user}"))
    vectors = model.embed(log, at=CUTOFF)
    for name in ("users.parquet", "users.csv", "users.csv"):
        habitus.embed(model, log, tmp_path / name, at=CUTOFF, wide=True)
    assert read_metadata(tmp_path / "users.parquet") == {
        "kind": "embeddings", "model": model.id, "method": "forecast", "at": "2023-07-21T00:00:00Z",
        "last_trained_on": "2023-07-20T12:00:00Z",
    }  # fmt: skip
    wide, text = pd.read_parquet(tmp_path / "users.parquet"), pd.read_csv(tmp_path / "users.csv")
    for table in (wide, text):
        np.testing.assert_allclose(table.filter(regex=r"^e\d"), matrix(vectors), rtol=1e-6)
        assert set(pd.to_datetime(table.event_timestamp)) == {CUTOFF.tz_localize("UTC")}
    assert text.user.tolist() == [f"'{user}" if user[0] == "=" else user for user in wide.user]
    assert set(text.model) == {model.id}
    log.to_csv(tmp_path / "mine.csv")
    with pytest.raises(HabitusError, match="will not be replaced"):
        habitus.embed(model, log, tmp_path / "mine.csv")


def test_ids_that_would_be_formulas_are_read_back_from_csv(model, log, tmp_path):
    ids = ["+4479", "=1+1", "'+4479", "'plain", "-3"]
    log = log.assign(user=log.user.astype(str).replace(dict(zip("01234", ids, strict=True))))
    habitus.embed(model, log, file := tmp_path / "users.csv")
    assert '"\'=1+1"' in file.read_text(encoding="utf-8")
    assert model.embed(log, users=file)["user"] == model.embed(log)["user"]
    assert len(habitus.similar(file, ids, 3)) == 3

"""Warm starts, drift, the forms of output, the transformer, ONNX and the nightly recipe."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs import CUTOFF, QUICK, matrix
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import habitus
from habitus import HabitusError
from habitus.outputs import read_metadata


@pytest.fixture(scope="module")
def model(store):
    return habitus.pretrain(store, until=CUTOFF, **QUICK)


def test_a_warm_start_is_rotated_onto_the_earlier_model(store, tmp_path):
    first = habitus.pretrain(store, "cm-ptm", until=CUTOFF, dim=4, **QUICK)
    settings = {"start_from": first, "epochs": 3, "learning_rate": 0.03, "validation_share": 0}
    habitus.pretrain(store, output=tmp_path, **settings)
    models = first, habitus.load(tmp_path), habitus.pretrain(store, align=False, **settings)
    old, aligned, free = (matrix(model.embed(store)) for model in models)
    assert np.linalg.norm(aligned - old) < 0.7 * np.linalg.norm(free - old)
    distances = [np.linalg.norm(x[1:] - x[:-1], axis=1) for x in (aligned, free)]
    np.testing.assert_allclose(*distances, rtol=1e-3)
    facts = models[1].summary()["warm_start"]
    assert facts["from"] == first.id and facts["moved"]["population"] < 1e-3


def test_a_full_table_makes_room_for_a_new_favourite(log):
    first = habitus.pretrain(log, until=CUTOFF, most_items=12, watched=4, **QUICK)
    log = log.assign(item=log.item.mask((log.time >= CUTOFF) & (log.user % 2 == 0), "a hit"))
    second = habitus.pretrain(log, start_from=first, epochs=1)
    old, new = first.method.topics, second.method.topics
    assert sorted(new.item_row[new.item_row > 0].tolist()) == list(range(1, 13))
    kept = new.item_row[: len(old.item_row)]
    assert ((kept == old.item_row) | (kept == 0) | (old.item_row == 0)).all()
    hit = new.item_row[second.vocabulary.names["item"].to_pylist().index("a hit") + 1]
    assert hit > 0 and new.lasting.loadings[hit].abs().sum() > 0
    assert new.watched_names() == old.watched_names()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "mafn"}, "keeps its method"),
        ({"dim": 3}, "keeps the earlier model's dim, 64"),
        ({"until": "2023-07-10"}, "--until 2023-07-10"),
    ],
)
def test_a_warm_start_that_cannot_be_is_refused(store, model, settings, message):
    with pytest.raises(HabitusError, match=message):
        habitus.pretrain(store, start_from=model, **settings)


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


def test_drift(model, log):
    is_later = log.time >= CUTOFF
    renamed = log.assign(item=log.item.mask(is_later & (log.source == "shop"), "new"))
    same, changed = (habitus.inspect(model, events) for events in (log[~is_later], renamed))
    assert (same["events_since"], same["vectors_moved"]["typical_user"]) == (0, 0)
    assert (
        changed["events_since"] == is_later.sum() and changed["vectors_moved"]["typical_user"] > 0.1
    )
    unseen = ~renamed.item[is_later].dropna().isin(log.item[~is_later])
    assert changed["unseen_share"]["item"] == pytest.approx(unseen.mean(), abs=1e-4)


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


def test_the_transformer_in_a_pipeline(model, store, log):
    rows = pd.DataFrame(
        {"at": CUTOFF + pd.to_timedelta(np.arange(60) % 3, "D"), "user": range(59, -1, -1)}
    )
    embedder = habitus.Embedder(model, store).set_output(transform="pandas")
    expected = matrix(model.embed(store, users=rows))
    np.testing.assert_array_equal(embedder.fit_transform(rows), expected)
    np.testing.assert_array_equal(embedder.transform(rows[["user", "at"]].to_numpy()), expected)
    is_busy = rows.user.map(log.groupby("user").size()) > 20
    pipeline = make_pipeline(embedder, LogisticRegression(max_iter=500))
    assert cross_val_score(pipeline, rows, is_busy, cv=2).mean() > 0.75


@pytest.mark.extra("onnx")
@pytest.mark.parametrize("method", ["forecast", "cm-ptm", "mafn", "lstm", "coles"])
def test_onnx_agrees_for_any_batch_and_length(method, store, log, tmp_path):
    import onnxruntime

    first = habitus.pretrain(store, method, until=CUTOFF, dim=8, **QUICK)
    model = habitus.pretrain(store, start_from=first, epochs=1)
    habitus.export(model, tmp_path)
    assert str(Path(habitus.__file__).parent).encode() not in (tmp_path / "model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    described = json.loads((tmp_path / "export.json").read_text())["inputs"]
    assert list(described) == [given.name for given in session.get_inputs()]
    assert json.loads((tmp_path / "vocabularies.json").read_text())["action"] == [
        "click",
        "install",
        "launch",
    ]
    long = pd.concat([log.assign(user=log.user // 20), log[:1].assign(user=9, item="unseen")])
    for events, users in ((store, None), (store, [3]), (store, [-1]), (long, [9, -1, 0, 1])):
        (found,) = session.run(None, habitus.onnx_inputs(model, events, users=users))
        np.testing.assert_allclose(found, matrix(model.embed(events, users=users)), atol=1e-4)


def test_the_nightly_recipe(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "production.md").read_text(encoding="utf-8")
    recipe = re.search(r"## The nightly job.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    log = habitus.simulate(150, days=30, games=24).events.to_pandas()
    is_last_day = log.time >= "2023-02-28"
    store = habitus.ingest(log[~is_last_day], tmp_path / "store")
    model = habitus.pretrain(store, output=tmp_path / "model", **QUICK)
    (tmp_path / "logs").mkdir()
    log[is_last_day].to_csv(tmp_path / "logs" / "2023-02-28.csv", index=False)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["sh", "-c", recipe, "nightly", "2023-02-28", "2023-03-01"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        check=True,
    )
    written = pd.read_parquet(tmp_path / "vectors" / "2023-03-01.parquet")
    np.testing.assert_allclose(
        np.stack(written.embedding), matrix(model.embed(log, at="2023-03-01")), atol=1e-5
    )
    assert json.loads((tmp_path / "drift.json").read_text())["events_since"] == is_last_day.sum()


def test_ids_that_would_be_formulas_are_read_back_from_csv(model, log, tmp_path):
    ids = ["+4479", "=1+1", "'+4479", "'plain", "-3"]
    log = log.assign(user=log.user.astype(str).replace(dict(zip("01234", ids, strict=True))))
    habitus.embed(model, log, file := tmp_path / "users.csv")
    assert '"\'=1+1"' in file.read_text(encoding="utf-8")
    assert model.embed(log, users=file)["user"] == model.embed(log)["user"]
    assert len(habitus.similar(file, ids, 3)) == 3

"""Audiences for a table of targets, from one fit."""

import json

import numpy as np
import pandas as pd
import pytest
from planted import END
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score

import habitus
from habitus import HabitusError
from habitus.cli.commands import app
from habitus.outputs import read_metadata
from habitus.prediction import fitting, scoring, sharing
from habitus.prediction.features import affinity, predictor_features

ITEMS = ["a0", "b1", "c2", "d4", "a19", "b18"]
TARGETS = pd.DataFrame(
    [
        *({"item": item, "capacity": 40} for item in ITEMS),
        {"item": "unreleased", "category": "aisle c", "capacity": 5},
        {"category": "aisle d", "capacity": 0},
        *({"item": item, "list": "bundle"} for item in ("c10", "c11")),
    ]
)
NAMES = [*ITEMS, "unreleased", "aisle d", "bundle"]


@pytest.fixture(scope="module", autouse=True)
def small_batches():
    with pytest.MonkeyPatch.context() as patch:
        for module in (affinity, predictor_features, sharing):
            patch.setattr(module, "TARGETS_AT_ONCE", 4)
        yield


@pytest.fixture(scope="module")
def predictor(tastes):
    predictor = habitus.Predictor("adopt", targets=TARGETS, model=tastes.model, horizon="7d")
    return predictor.fit(tastes.store, at=END)


@pytest.fixture(scope="module")
def scores(tastes, predictor):
    return predictor.predict(tastes.store, at=END, reasons=1).to_pandas()


def test_each_target_has_its_own_eligible_users_and_finds_its_aisle(tastes, scores):
    past = tastes.log[tastes.log.time < END]
    assert scores.target.unique().tolist() == NAMES
    for name, own in scores.groupby("target"):
        items = ["c10", "c11"] if name == "bundle" else [name]
        has_used = past["item"].isin(items) | (past.category == name)
        assert set(own.user) == set(past.user) - set(past.user[has_used])
        assert own.score.is_monotonic_decreasing
        if name in (*ITEMS, "bundle"):
            assert roc_auc_score(tastes.aisles[own.user] == items[0][0], own.score) > 0.85, name


def test_the_totals_are_about_right_and_a_new_item_is_taken_to_be_like_the_others(tastes, scores):
    later = tastes.log[tastes.log.time >= END][["user", "item"]].drop_duplicates()
    known = scores[scores.target.isin(ITEMS)]
    adopted = known.merge(later, left_on=["user", "target"], right_on=["user", "item"])
    assert known.score.sum() == pytest.approx(len(adopted), rel=0.4)
    new = scores[scores.target == "unreleased"]
    assert roc_auc_score(tastes.aisles[new.user] == "c", new.score) > 0.85
    assert 0.3 < new.score.mean() / known.score.mean() < 10


def test_neither_later_events_nor_threads_change_a_score(tastes, scores, monkeypatch):
    monkeypatch.setattr(fitting, "_pretrain", lambda *_: tastes.model)
    monkeypatch.setattr(scoring, "cpu_count", lambda: 2)
    monkeypatch.setattr(sharing, "cpu_count", lambda: 2)
    past = tastes.log[tastes.log.time < END]
    found = habitus.predict(past, "adopt", targets=TARGETS, at=END, horizon="7d", reasons=1)
    assert found.to_pandas().equals(scores)


def test_the_top_is_the_head_of_each_audience_in_any_parts(tastes, predictor, scores, monkeypatch):
    monkeypatch.setattr(scoring, "ROWS_AT_ONCE", 250)
    top = predictor.predict(tastes.store, at=END, top=7, reasons=1)
    expected = scores.groupby("target").head(7).reset_index(drop=True)
    pd.testing.assert_frame_equal(top.to_pandas(), expected, rtol=1e-4)
    about = read_metadata(top)["tasks"][0]
    assert (about["kept"], about["eligible"]) == (7, (scores.target == "a0").sum())


def test_an_assignment_is_the_best_within_the_capacities(tastes, predictor, scores):
    found = predictor.predict(tastes.store, at=END, assign=True, top=30, reasons=1)
    summary, found = read_metadata(found)["assignment"], found.to_pandas()
    capacities = pd.Series([40] * 6 + [5, 0, 30], NAMES)
    assert found.user.is_unique
    assert found.target.value_counts().reindex(NAMES, fill_value=0).tolist() == capacities.tolist()
    assert len(found.merge(scores, on=["target", "user", "reason_1"])) == len(found)
    places = scores.pivot(index="user", columns="target", values="score")[NAMES].fillna(0)
    places = places.to_numpy().repeat(capacities, axis=1)
    best = places[linear_sum_assignment(places, maximize=True)].sum()
    assert found.score.sum() == pytest.approx(best, rel=1e-4)
    assert summary["expected_total"] == pytest.approx(best, abs=0.01)


def test_listed_users_are_those_chosen_among(tastes, predictor):
    found = predictor.predict(tastes.store, at=END, users=[5, 6, -1], assign=True)
    assert sorted(found["user"].to_pylist()) == [5, 6]
    with pytest.raises(HabitusError, match="each user once"):
        predictor.predict(tastes.store, at=END, users=[5, 5], assign=True)


def test_it_is_saved_with_its_capacities_and_one_copy_of_its_models(
    tastes, predictor, scores, tmp_path
):
    predictor.save(tmp_path)
    saved = json.loads((tmp_path / "fitted.json").read_text())["tasks"]
    assert [bool(task["blends"][0]["members"]) for task in saved] == [True] + [False] * 8
    loaded = habitus.Predictor.load(tmp_path)
    assert loaded.predict(tastes.store, at=END, reasons=1).to_pandas().equals(scores)
    assigned = habitus.predict(tastes.store, predictor=tmp_path, at=END, assign=True)
    assert assigned.equals(predictor.predict(tastes.store, at=END, assign=True))


def test_a_target_that_nobody_could_return_to_before_has_an_audience(tastes, tmp_path, capsys):
    first = pd.DataFrame({"user": range(8), "time": END - pd.Timedelta(days=9), "item": "new"})
    pd.concat([tastes.log, first]).to_parquet(tmp_path / "log.parquet")
    (tmp_path / "targets.csv").write_text("item\na0\nb0\nnew\n")
    tastes.model.save(tmp_path / "model")
    log, targets, model, output = (
        str(tmp_path / name) for name in ("log.parquet", "targets.csv", "model", "out.parquet")
    )
    options = f"--task return --at {END.date()} --horizon 7d --lapse 7d --top 20".split()
    app(["predict", log, "--model", model, "--targets", targets, "-o", output, *options],
        standalone_mode=False)  # fmt: skip
    found = pd.read_parquet(output)
    assert found.target.value_counts().to_dict() == {"a0": 20, "b0": 20, "new": 8}
    assert np.isfinite(found.score).all() and "return:new" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("tasks", "options", "message"),
    [
        (["adopt", "return"], {"targets": ITEMS, "assign": True}, "Give one task"),
        ("churn", {"assign": True}, "about an item or a set"),
        ("adopt", {"targets": ITEMS, "top": 0}, "at least 1"),
        ("adopt", {"targets": ["a0", "nothing"]}, "no item 'nothing'"),
        (["adopt", "adopt:a0"], {"targets": ITEMS}, "named twice"),
        ((), {"targets": TARGETS, "predictor": "saved"}, "leave out --targets"),
    ],
)
def test_mistakes_are_refused_before_any_fit(tastes, tasks, options, message):
    with pytest.raises(HabitusError, match=message):
        habitus.predict(tastes.store, tasks, **options)


def test_the_backtest_command_takes_targets(tastes, tmp_path, capsys):
    TARGETS[:2].to_csv(file := tmp_path / "targets.csv", index=False)
    words = ["backtest", tastes.store.folder, "--task", "adopt", "--targets", file, "--cutoffs", 1]
    app(list(map(str, [*words, "-o", tmp_path / "tested", "--json"])), standalone_mode=False)
    tested = json.loads(capsys.readouterr().out)["tasks"]
    assert [task["task"] for task in tested] == ["adopt:a0", "adopt:b1"]

"""A set of items as the target, in each verb that takes an item."""

import json
from dataclasses import replace

import pytest
from planted import END, WEEK
from sklearn.metrics import roc_auc_score

import habitus
from habitus.io.opening import open_log
from habitus.prediction.features.affinity import Affinity
from habitus.prediction.folder import PREDICTOR_FORMAT
from habitus.prediction.predictor import RequestScorer

ITEMS = ["a9", "a12", "a15"]
LIST, WHERE = f"adopt-any:{','.join(ITEMS)}", "item in ('a9', 'a12', 'a15')"
WINDOW = {"at": END, "horizon": "7d"}


@pytest.mark.parametrize(("task", "where"), [(LIST, None), ("adopt", WHERE)])
def test_adopters_of_a_set_are_found_by_what_else_they_use(tastes, task, where):
    found = habitus.audience(tastes.model, tastes.store, task, where=where, **WINDOW).to_pandas()
    past = tastes.log[tastes.log.time < END]
    assert set(found.user) == set(past.user) - set(past.user[past["item"].isin(ITEMS)])
    assert roc_auc_score(tastes.aisles[found.user] == "a", found.score) > 0.9


@pytest.mark.parametrize(
    ("task", "where", "words"),
    [("use-category:aisle b", None, "this category"), ("use", WHERE, "this selection")],
)
def test_a_saved_predictor_of_a_set_gives_the_same_scores(tastes, tmp_path, task, where, words):
    options = {"model": tastes.model, "where": where, "reasons": 2, **WINDOW}
    scores = habitus.predict(tastes.store, task, save=tmp_path, **options)
    assert scores.equals(habitus.predict(tastes.log[tastes.log.time < END], task, **options))
    predictor = habitus.Predictor.load(tmp_path)
    assert scores.equals(predictor.predict(tastes.store, at=END, reasons=2))
    reasons = " ".join(scores["reason_1"].to_pylist())
    assert f"used {words}" in reasons and "this item" not in reasons

    (best,) = scores[:1].to_pylist()
    with open_log(tastes.log[tastes.log.user == best["user"]]) as own:
        served = RequestScorer(predictor, False).score(own, END.value // 1000, None, 0)
    assert served[task]["score"].to_pylist() == pytest.approx([best["score"]], rel=1e-4)


def test_an_item_as_format_1_saved_it_gives_the_same_scores(tastes, tmp_path):
    options = {"model": tastes.model, "save": tmp_path / "new", **WINDOW}
    scores = habitus.predict(tastes.store, "adopt:a0", **options)
    saved = json.loads((tmp_path / "new" / "fitted.json").read_text())
    spec, (task,) = saved["spec"], saved["tasks"]
    del task["target"], task["shared_verb"], spec["is_widened"]
    weights = Affinity(**spec["affinity"]).weights.tolist()
    spec["affinity"] |= {"targets": ["a0"], "weights": weights}
    spec["questions"] = {name: own[0][:4] for name, own in spec["questions"].items()}
    with replace(PREDICTOR_FORMAT, version=1).write(tmp_path / "old") as (folder, manifest):
        (folder / "fitted.json").write_text(json.dumps(saved))
        tastes.model.save(folder / "model")
        manifest["model"] = tastes.model.id
    again = habitus.predict(tastes.store, predictor=tmp_path / "old", at=END)
    assert again["score"].to_pylist() == pytest.approx(scores["score"].to_pylist(), rel=1e-4)


def test_sets_are_backtested_and_evaluated(tastes):
    task, options = "use-category:aisle b", {"at": END - WEEK, "horizon": "7d"}
    tested = habitus.backtest(tastes.store, task, cutoffs=1, model=tastes.model, **options)
    (result,) = tested.results["tasks"]
    assert result["metric"]["predictor"]["value"] > 0.85
    assert result["positives"] == "those who used the category"
    task = "use-any:b3,b4,b5"
    evaluation = habitus.evaluate(tastes.store, [tastes.model], [task], seeds=1, **options)
    assert {row["features"]: row["auc"] for row in evaluation.metrics}["counts"] > 0.8

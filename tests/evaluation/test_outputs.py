"""What an evaluation writes: its files, and its report in a browser."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from browsers import open_browser, set_width
from games import AT, END, HOSTILE, UNTIL, WINDOW, auc_of
from sklearn.metrics import roc_auc_score

import habitus


@pytest.fixture(scope="module")
def evaluated(game_store, game_model, games, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    tasks = [f"adopt:{HOSTILE}", "churn", "attribute:gender"]
    options = WINDOW | {"profile": games[1], "seeds": 2, "output": folder}
    return habitus.evaluate(game_store, models=[game_model], tasks=tasks, **options), folder


def test_the_files_agree_with_each_other(evaluated):
    evaluation, folder = evaluated
    metrics = json.loads((folder / "metrics.json").read_text())
    runs = pd.read_parquet(folder / "predictions.parquet").groupby(["task", "features", "seed"])
    assert len(metrics) == len(runs) == 2 * (7 + 7 + 6)
    for run in metrics:
        rows = runs.get_group((run["task"], run["features"], run["seed"]))
        assert run["auc"] == pytest.approx(roc_auc_score(rows.label, rows.score))
    mean = np.mean([r["auc"] for r in metrics if (r["task"], r["features"]) == ("churn", "all")])
    estimate = auc_of(evaluation, "all", 1)
    assert estimate["low"] < estimate["value"] == pytest.approx(mean)
    assert min(auc_of(evaluation, name, 1)["low"] for name in ("vectors", "audience")) > 0.7
    assert auc_of(evaluation, "profile", 2)["value"] < 0.65  # so gender is not among its features


def test_the_report_in_a_browser(evaluated, tmp_path):
    evaluation, folder = evaluated
    with open_browser() as browser:
        browser.get((folder / "report.html").as_uri())
        text = browser.find_element("tag name", "main").text
        assert text.index(HOSTILE) < text.index("Gain curve")
        assert "User <i>" in text and "<b>shop</b>" in text
        assert not browser.find_elements("css selector", "img, script, main i")
        assert len(browser.find_elements("css selector", ".verdict strong")) == 3
        assert browser.get_log("browser") == []
        for width in (1300, 360):
            set_width(browser, width)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            charts = browser.find_elements("css selector", "figure > svg")
            assert len(charts) == 3 * 4 + 1 + 1 + 4
            assert all(250 < chart.size["width"] < width for chart in charts)

        (notebook := tmp_path / "notebook.html").write_text(evaluation._repr_html_(), "utf-8-sig")
        browser.get(notebook.as_uri())
        browser.switch_to.frame(0)
        assert HOSTILE in browser.find_element("class name", "verdict").text


def test_embeddings_with_cutoffs_score_as_their_model_does(
    game_store, game_model, games, evaluated
):
    wanted = pd.concat(games[1][["user"]].assign(at=at) for at in (END, UNTIL, AT))
    table = game_model.embed(game_store, users=wanted)
    scored = habitus.evaluate(game_store, tasks="churn", embeddings=table, seeds=2, **WINDOW)
    assert auc_of(scored, "vectors")["value"] == pytest.approx(
        auc_of(evaluated[0], "vectors", 1)["value"], abs=0.003
    )


@pytest.mark.parametrize("task", ["churn", f"adopt:{HOSTILE}"])
def test_an_audience_is_calibrated_and_blind_to_the_future(
    task, game_store, game_model, games, evaluated, tmp_path
):
    ranked = habitus.audience(
        game_model, game_store, task, output=tmp_path / "scores.parquet", **WINDOW
    )
    assert pq.read_table(tmp_path / "scores.parquet").to_pydict() == ranked.to_pydict()
    history = games[0][games[0].time < AT]
    assert habitus.audience(game_model, history, task, top=7, **WINDOW).equals(ranked[:7])

    outcomes = (
        evaluated[0]
        .predictions.to_pandas()
        .query("task == @task and features == 'all' and seed == 0")
    )
    joined = ranked.to_pandas().merge(outcomes[["user", "label"]])
    assert len(joined) == len(outcomes) == len(ranked) and joined.score.is_monotonic_decreasing
    assert roc_auc_score(joined.label, joined.score) > 0.65
    assert joined.score.mean() == pytest.approx(joined.label.mean(), rel=0.5)


def test_classes_and_numbers_get_a_report(game_store, games):
    profile = games[1][["user", "device"]].merge(
        games[0].groupby("user").size().rename("n").reset_index()
    )
    tasks = ["attribute:device", "attribute:n"]
    evaluation = habitus.evaluate(game_store, tasks=tasks, profile=profile, seeds=1, most_users=300)
    devices = evaluation.predictions.to_pandas().query(
        "task == 'attribute:device' and features == 'counts'"
    )
    np.testing.assert_allclose(devices.groupby("user")[["label", "score"]].sum(), 1)
    assert auc_of(evaluation, "counts", 1)["value"] > 0.8 and "R²" in evaluation.html

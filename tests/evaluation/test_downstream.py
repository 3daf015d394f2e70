"""Evaluating, comparing, fine-tuning and ranking, on a simulated log."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from browsers import open_browser
from logs import matrix
from sklearn.metrics import roc_auc_score

import habitus
from habitus import HabitusError
from habitus.prediction import features
from habitus.prediction.audiences import rank_audience

UNTIL, AT, END = (pd.Timestamp(day) for day in ("2023-03-21", "2023-04-04", "2023-04-18"))
WINDOW = {"at": AT, "horizon": "14d"}
HOSTILE = '<img src=x onerror="document.title=1">$\\a{0}'
SMALL = {"dim": 16, "epochs": 1, "cuts": 1, "batch_size": 64}


@pytest.fixture(scope="module")
def simulated():
    simulation = habitus.simulate(900, days=80, games=30)
    log = simulation.events.to_pandas()
    # The most adopted game, the users and a source get names that would be markup.
    firsts = log.groupby(["item", "user"]).time.min()
    game = firsts[firsts.between(UNTIL, END)].groupby("item").size().idxmax()
    log = log.replace({"item": {game: HOSTILE}, "source": {"appstore": "<b>shop</b>"}})
    profile = simulation.profile.to_pandas()
    return [table.assign(user="<i>" + table.user.astype(str)) for table in (log, profile)]


@pytest.fixture(scope="module")
def store(simulated, tmp_path_factory):
    return habitus.ingest(simulated[0], tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def model(store):
    return habitus.pretrain(store, until=UNTIL, epochs=2, cuts=8, batch_size=128, hidden=64)


@pytest.fixture(scope="module")
def evaluated(store, model, simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    tasks = [f"adopt:{HOSTILE}", "churn", "attribute:gender"]
    options = WINDOW | {"profile": simulated[1], "seeds": 2, "output": folder}
    return habitus.evaluate(store, models=[model], tasks=tasks, **options), folder


def auc_of(evaluation, name, task=0):
    return evaluation.results["tasks"][task]["sets"][name]["estimate"]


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
            size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            charts = browser.find_elements("css selector", "figure > svg")
            assert len(charts) == 3 * 4 + 1 + 1 + 4
            assert all(250 < chart.size["width"] < width for chart in charts)

        (notebook := tmp_path / "notebook.html").write_text(evaluation._repr_html_(), "utf-8-sig")
        browser.get(notebook.as_uri())
        browser.switch_to.frame(0)
        assert HOSTILE in browser.find_element("class name", "verdict").text


def test_it_is_repeatable_and_blind_to_what_follows_the_cutoff(simulated, model, monkeypatch):
    log, options = simulated[0], WINDOW | {"seeds": 1, "most_users": 600}
    tasks = [f"return:{log.item[log.time < UNTIL].mode()[0]}", "convert:click>install"]
    one = habitus.evaluate(log, model, tasks, **options)
    monkeypatch.setattr(features, "ROWS_AT_ONCE", 37)  # which must not matter
    again = habitus.evaluate(log, model, tasks, **options)
    assert one.predictions.equals(again.predictions) and one.html == again.html

    later = log[log.time >= AT].assign(category="a new")
    unknown = later.assign(user="0" + later.user, item="a new", source="a new", action="a new")
    changed = pd.concat([log[log.time < AT], later, later, unknown])
    assert habitus.evaluate(changed, model, tasks, **options).predictions.equals(one.predictions)


def test_random_labels_score_a_half_and_planted_ones_show_a_gain(store, simulated, tmp_path):
    rng, users = np.random.default_rng(0), simulated[1].user
    labels = pd.DataFrame({"user": users, "label": rng.integers(2, size=len(users))})
    noise = pd.DataFrame({"user": users, "embedding": list(rng.normal(size=(len(users), 4)))})
    telling = pd.DataFrame({"user": users, "e0": labels.label + rng.normal(size=len(users))})
    telling.to_csv(tmp_path / "telling.csv", index=False)
    evaluation = habitus.evaluate(
        store,
        tasks=[labels],
        embeddings=[noise, tmp_path / "telling.csv"],
        head="logistic",
        at="end",
    )
    for name in ("counts", "vectors:embeddings"):
        assert auc_of(evaluation, name)["low"] < 0.5 < auc_of(evaluation, name)["high"]
    verdicts = [verdict["verdict"] for verdict in evaluation.results["tasks"][0]["verdicts"]]
    assert verdicts == ["no measurable gain", "gain"]


def test_embeddings_with_cutoffs_score_as_their_model_does(store, model, simulated, evaluated):
    wanted = pd.concat(simulated[1][["user"]].assign(at=at) for at in (END, UNTIL, AT))
    table = model.embed(store, users=wanted)
    scored = habitus.evaluate(store, tasks="churn", embeddings=table, seeds=2, **WINDOW)
    assert auc_of(scored, "vectors")["value"] == pytest.approx(
        auc_of(evaluated[0], "vectors", 1)["value"], abs=0.003
    )


def test_classes_and_numbers_get_a_report(store, simulated):
    profile = simulated[1][["user", "device"]].merge(
        simulated[0].groupby("user").size().rename("n").reset_index()
    )
    tasks = ["attribute:device", "attribute:n"]
    evaluation = habitus.evaluate(store, tasks=tasks, profile=profile, seeds=1, most_users=300)
    devices = evaluation.predictions.to_pandas().query(
        "task == 'attribute:device' and features == 'counts'"
    )
    np.testing.assert_allclose(devices.groupby("user")[["label", "score"]].sum(), 1)
    assert auc_of(evaluation, "counts", 1)["value"] > 0.8 and "R²" in evaluation.html


def test_what_has_seen_the_test_window_is_refused(store, model, tmp_path):
    early = {"at": UNTIL - pd.Timedelta(days=1), "horizon": "7d"}
    with pytest.raises(HabitusError, match=r"--until 2023-03-13.*--until 2023-03-20"):
        habitus.evaluate(store, model, "churn", **early)
    with pytest.raises(HabitusError, match="--until 2023-03-20"):
        habitus.audience(model, store, "churn", **early)
    habitus.embed(model, store, tmp_path / "users.parquet")
    with pytest.raises(HabitusError, match="Embed with --at 2023-03-21"):
        habitus.evaluate(store, tasks="churn", embeddings=tmp_path / "users.parquet", **WINDOW)
    habitus.embed(model, store, tmp_path / "users.parquet", at="2023-03-01", allow_later_model=True)
    with pytest.raises(HabitusError, match=r"model behind users.*--until 2023-03-13"):
        habitus.evaluate(store, tasks="churn", embeddings=tmp_path / "users.parquet", **early)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(HabitusError, match="will not be replaced"):
        habitus.evaluate(store, model, "churn", output=tmp_path)


def test_compare_trains_until_the_heads_cutoff_and_reuses_runs(store, simulated, tmp_path):
    methods = ["cm-ptm length=16", "cm-ptm length=16 cascade=false"]
    options = WINDOW | {"config": SMALL, "seeds": 1, "head": "logistic", "output": tmp_path}
    compared = habitus.compare(store, methods, "churn", profile=simulated[1], **options)
    assert [row[0] for row in compared.table()] == [
        "Method",
        "None",
        "hand-made counts",
        *methods,
        "simple rule",
    ]
    assert compared.table()[0][1:] == ["churn AUC", "churn R@5%"]
    assert {m["until"] for m in compared.results["models"].values()} == {"2023-03-21T00:00:00Z"}

    def made():
        return {file: file.stat().st_mtime_ns for file in tmp_path.glob("models/*/model.json")}

    before = made()
    habitus.compare(simulated[0], methods[1:], "churn", **options)
    assert made() == before and len(before) == 2
    habitus.compare(simulated[0][1:], methods[1:], "churn", **options)
    assert len(made()) == 3


@pytest.mark.parametrize(
    ("method", "tune", "changed"),
    [
        ("mafn", None, {"fusion"}),
        ("cm-ptm", "top", {"attention"}),
        ("cm-ptm", None, {"attention", "embedding"}),
        ("forecast", "top", {"activity", "user"}),
    ],
)
def test_fine_tuning_changes_the_chosen_weights(store, method, tune, changed, tmp_path):
    short = {"mafn": {"short_length": 8, "long_length": 8}}.get(method, {"length": 16})
    model = habitus.pretrain(store, method, until=UNTIL, **SMALL | short)
    vectors = model.embed(store)
    habitus.finetune(model, store, "churn", tune=tune, epochs=2, output=tmp_path, **WINDOW)
    tuned = habitus.load(tmp_path)
    before, after = model.method.state_dict(), tuned.method.state_dict()
    assert {n.split(".")[0] for n in before if not torch.equal(before[n], after[n])} == changed
    assert model.embed(store).equals(vectors) and not tuned.embed(store).equals(vectors)
    assert tuned.saw(AT.value // 1000 - 1) and not tuned.saw(AT.value // 1000)


def test_fine_tuning_helps_and_is_tested_on_other_users(store, simulated):
    log, profile = simulated
    labels = pd.DataFrame(
        {"user": profile.user, "label": profile.user.isin(log.user[log.item == HOSTILE])}
    )
    model = habitus.pretrain(store, "cm-ptm", **SMALL | {"dim": 4, "length": 64})
    tuned = habitus.finetune(model, store, labels, at="end", epochs=12, learning_rate=0.01)
    both = habitus.evaluate(
        store, {"plain": model, "tuned": tuned}, [labels], at="end", seeds=2, head="logistic"
    )
    assert auc_of(both, "vectors:tuned")["value"] > auc_of(both, "vectors:plain")["value"] + 0.03
    assert (
        both.results["tasks"][0]["test_rows"] == len(labels) - tuned.training["finetuning"]["rows"]
    )


@pytest.mark.parametrize("task", ["churn", f"adopt:{HOSTILE}"])
def test_an_audience_is_calibrated_and_blind_to_the_future(
    task, store, model, simulated, evaluated, tmp_path
):
    ranked = habitus.audience(model, store, task, output=tmp_path / "scores.parquet", **WINDOW)
    assert pq.read_table(tmp_path / "scores.parquet").to_pydict() == ranked.to_pydict()
    history = simulated[0][simulated[0].time < AT]
    assert habitus.audience(model, history, task, top=7, **WINDOW).equals(ranked[:7])

    outcomes = (
        evaluated[0]
        .predictions.to_pandas()
        .query("task == @task and features == 'all' and seed == 0")
    )
    joined = ranked.to_pandas().merge(outcomes[["user", "label"]])
    assert len(joined) == len(outcomes) == len(ranked) and joined.score.is_monotonic_decreasing
    assert roc_auc_score(joined.label, joined.score) > 0.65
    assert joined.score.mean() == pytest.approx(joined.label.mean(), rel=0.5)


def test_an_unseen_item_is_ranked_by_its_category_or_its_first_users(simulated, model):
    log = simulated[0][simulated[0].time < AT]
    genre = log.category.mode()[0]
    share = (log.category == genre).groupby(log.user).mean()
    fans = share[share > 0.3].index

    def finds_fans(log, **options):
        ranked = habitus.audience(model, log, "adopt-new:sequel", **WINDOW, **options).to_pandas()
        return roc_auc_score(ranked.user.isin(fans), ranked.score)

    def with_first_users(users):
        early = pd.DataFrame(
            {"user": users[:15], "time": AT - pd.Timedelta(hours=1), "item": "sequel"}
        )
        return pd.concat([log, early.assign(source="gameapps", action="launch")])

    other = log.category.value_counts().index[3]
    assert finds_fans(log, category=genre) > finds_fans(log, category=other) + 0.05
    assert finds_fans(with_first_users(fans)) > finds_fans(
        with_first_users(share.index[share == 0])
    )
    with pytest.raises(HabitusError, match=r"no item 'sequel'.*--category"):
        finds_fans(log)


def test_without_a_forecast_the_head_works_alone(store):
    model = habitus.pretrain(store, "cm-ptm", until=UNTIL, length=16, **SMALL)
    ranked = rank_audience(model, store, "churn", **WINDOW)
    assert ranked.summary["scored_by"] == "head" and ranked.summary["calibrated"]
    assert ranked.table["score"][0].as_py() > 0.5 > 0.1 > ranked.table["score"][-1].as_py()
    with pytest.raises(HabitusError, match="not for convert"):
        habitus.audience(model, store, "convert:click>install")


def test_similar_finds_a_users_twin(simulated, model):
    log = simulated[0]
    seeds = log.user.value_counts().index[:2].tolist()
    twins = log[log.user.isin(seeds)][3:]
    vectors = model.embed(pd.concat([log, twins.assign(user="twin " + twins.user)]))
    found = habitus.similar(vectors, seeds[0], top=3)
    assert found["user"][0].as_py() == f"twin {seeds[0]}" and len(found) == 3
    assert found["score"][0].as_py() > 0.95 > found["score"][1].as_py()
    both = habitus.similar(vectors, seeds, top=10**6)["user"].to_pylist()
    assert (
        set(both[:2]) == {f"twin {seed}" for seed in seeds}
        and len(both) == len(matrix(vectors)) - 2
    )
    with pytest.raises(HabitusError, match="no vector, such as 'nobody'"):
        habitus.similar(vectors, ["nobody"])

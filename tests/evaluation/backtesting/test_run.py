"""A backtest is `predict` at past cutoffs, and its figures are those of its predictions."""

import json

import numpy as np
import pandas as pd
import pytest
from logs import START
from sklearn.metrics import d2_tweedie_score, roc_auc_score

import habitus
from habitus import HabitusError
from habitus.evaluation.metrics import Ranking

DAY = pd.Timedelta(days=1)
AT, WEEK = START + 110 * DAY, 7 * DAY
TASKS = ["churn", "spend", "use:item 1"]


@pytest.fixture(scope="module")
def predictor(shop_model):
    return habitus.Predictor(TASKS, model=shop_model, horizon="7d")


@pytest.fixture(scope="module")
def tested(predictor, shop_store):
    return predictor.backtest(shop_store, cutoffs=2, at=AT)


@pytest.fixture(scope="module")
def rows(tested):
    table = tested.predictions.to_pandas()
    return table.assign(at=table["at"].dt.tz_localize(None))


def between(log, start, stop):
    return log[log.time.between(start, stop, "left")]


def test_its_scores_are_those_of_predict_on_the_log_as_it_stood(predictor, rows, shop, shop_model):
    at = AT - WEEK
    scores = habitus.predict(shop[shop.time < at], TASKS, at=at, model=shop_model, horizon="7d")
    joined = rows[rows["at"] == at].merge(scores.to_pandas(), "outer", ["task", "user"])
    assert joined.score_x.notna().all()
    for column in ("score", "low", "high"):
        np.testing.assert_allclose(joined[f"{column}_x"], joined[f"{column}_y"], rtol=1e-5)
    with pytest.raises(HabitusError, match="not fitted"):
        predictor.summary()


def test_the_labels_and_the_rule_are_what_the_log_says(rows, shop):
    assert set(rows["at"]) == {AT - WEEK, AT}
    for at, found in rows.set_index("user").groupby("at"):
        churn, spend = (found[found.task == task] for task in TASKS[:2])
        spent = between(shop, at, at + WEEK).groupby("user").value.sum()
        assert spend.label.tolist() == spent.reindex(spend.index, fill_value=0).tolist()
        assert churn.label.tolist() == (~churn.index.isin(spent.index)).tolist()
        last_visit = shop[shop.time < at].groupby("user").time.max()[churn.index]
        assert churn.rule[last_visit.sort_values().index].is_monotonic_decreasing
        assert spend.rule.sum() == pytest.approx(between(shop, at - WEEK, at).value.sum())


def test_the_figures_are_those_of_the_predictions(tested, rows, tmp_path):
    tested.save(tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text(), parse_constant=pytest.fail)
    assert len(metrics) == 3 * 2 * 2
    assert pd.read_parquet(tmp_path / "predictions.parquet").score.equals(rows.score)
    for run in metrics:
        found = rows[(rows.task == run["task"]) & (rows["at"] == run["at"].removesuffix("Z"))]
        scores = found.rule if run["scores"] == "rule" else found.score
        if run["task"] == "spend":
            assert run["d2"] == pytest.approx(d2_tweedie_score(found.label, scores, power=1), 1e-3)
        else:
            assert run["auc"] == pytest.approx(roc_auc_score(found.label, scores))
        assert run["top_share"] == pytest.approx(Ranking(found.label, scores).recall_in(0.1))
        assert run["predicted_total"] == pytest.approx(scores.sum())
        assert run["real_total"] == found.label.sum()

    churn, spend, _ = tested.results["tasks"]
    share = np.mean([run["top_share"] for run in metrics[:4:2]])
    assert churn["headline"][0].startswith(
        f"The top 10% of the list held {share:.0%} of those who left: {10 * share:.1f} times chance"
    )
    auc = churn["metric"]["predictor"]
    assert 0.75 < auc["low"] < auc["value"] < auc["high"]
    assert churn["perfect"] == pytest.approx(
        rows.query("task == 'churn'").groupby("at").label.mean().rdiv(0.1).mean(), abs=1e-3
    )
    assert 0 < abs(churn["pretraining"]["value"]) < 0.05 and spend["pretraining"] is None
    held = rows.query("task == 'spend'").eval("low <= label <= high").mean()
    assert spend["interval_held"] == pytest.approx(held)
    top = rows[(rows.task == "spend") & (rows["at"] == AT)].nlargest(10, "score")
    assert [(u["user"], u["outcome"]) for u in spend["top_users"]] == list(
        zip(top.user.astype(str), top.label, strict=True)
    )
    assert all(user["reasons"] for user in spend["top_users"])


def test_the_money_at_stake_is_the_value_of_those_with_the_outcome(tested, rows, shop):
    usual, in_top, on_item = [], [], []
    for at, churn in rows.query("task == 'churn'").set_index("user").groupby("at"):
        value = between(shop, at - 4 * WEEK, at).groupby("user").value.sum() / 4
        stakes = churn.label * value.reindex(churn.index, fill_value=0)
        usual.append(stakes.sum())
        in_top.append(Ranking(stakes, churn.score).hits_in(len(churn) / 10))
        on_item.append(between(shop, at, at + WEEK).query("item == 'item 1'").value.sum())
    churn, spend, use = (task["money"] for task in tested.results["tasks"])
    assert churn["total"] == pytest.approx(np.mean(usual)) and spend is None
    assert churn["in_top"]["predictor"] == pytest.approx(np.mean(in_top))
    assert use["total"] == pytest.approx(np.mean(on_item))


def test_given_labels_are_tested_at_their_own_cutoffs(shop_store, shop):
    rng, parts = np.random.default_rng(0), []
    for week in range(9, 15):
        at = START + week * WEEK
        counts = between(shop, at, at + WEEK).groupby("user").size().reindex(range(300)).fillna(0)
        days = pd.to_timedelta(rng.integers(2, size=300), "D")
        parts.append(pd.DataFrame({"user": range(300), "at": at - days, "n": counts.to_numpy()}))
    table = pd.concat(parts)
    classes = table.assign(label=pd.cut(table.pop("n"), [-1, 0, 3, 99], labels=list("abc")))
    tested = habitus.backtest(shop_store, [classes.astype({"label": str})], horizon="7d", cutoffs=2)
    (task,), found = tested.results["tasks"], tested.predictions.to_pandas()
    starts = [START + week * WEEK - DAY for week in (13, 14)]
    assert [cutoff["at"] for cutoff in task["cutoffs"]] == [f"{at:%FT%TZ}" for at in starts]
    np.testing.assert_allclose(found.groupby(["at", "user"])[["label", "score", "rule"]].sum(), 1)
    assert len(found) == 2 * 300 * 3 and task["rule"] == "going by the last known label"
    assert task["measure"]["predictor"]["low"] > task["chance"]
    assert task["headline"][0].startswith("The likeliest class was right") and tested.html


def test_a_number_that_is_no_amount_is_judged_by_its_error(shop_store):
    tested = habitus.backtest(shop_store, "sql:avg(value)", horizon="7d", cutoffs=1)
    (task,), found = tested.results["tasks"], tested.predictions.to_pandas()
    error = ((found.score - found.label) ** 2).mean() ** 0.5
    assert task["headline"][0].startswith(f"The typical error was {error:.3g}")
    assert task["verdict"] == "better" and "R²" in tested.html  # the last mean is only noise


def test_for_a_common_outcome_it_also_gives_the_bottom_of_the_list(shop_store):
    tested = habitus.backtest(shop_store, "sql:count(*) > 0", horizon="7d", cutoffs=1)
    found = tested.predictions.to_pandas()
    share = (found.nsmallest(30, "score").label == 0).sum() / (found.label == 0).sum()
    assert len(found) == 300 and found.label.mean() > 0.5
    assert f"bottom 10% held {share:.0%} of the others" in tested.results["tasks"][0]["headline"][1]


def test_an_outcome_that_never_happened_is_not_judged(shop, tmp_path):
    log = shop[(shop.item != "item 1") | (shop.time < AT)]
    tested = habitus.backtest(
        log, "sql:bool_or(item = 'item 1')", at=AT, horizon="7d", cutoffs=1, output=tmp_path
    )
    assert tested.results["tasks"][0]["headline"][0].startswith("Too little happened")
    for name in ("metrics.json", "backtest.json"):
        json.loads((tmp_path / name).read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("attribute:age", {}, "has no date.*evaluate"),
        ("convert:click>buy", {}, "not one for each user.*evaluate"),
        (pd.DataFrame({"user": range(50), "label": [0, 1] * 25}), {}, "all from one time"),
        (["events", "events"], {}, "named twice"),
        ("adopt:itme 1", {}, "itme 1"),
        ("events", {"cutoffs": 0}, "at least 1"),
        ("events", {"at": START + 118 * DAY}, "past the log's end"),
    ],
)
def test_what_cannot_be_backtested_is_refused(task, options, message, shop_store):
    with pytest.raises(HabitusError, match=message):
        habitus.backtest(shop_store, task, horizon="7d", **options)


def test_it_replaces_no_file_that_it_did_not_write(shop_store, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(HabitusError, match="will not be replaced"):
        habitus.backtest(shop_store, "events", output=tmp_path)

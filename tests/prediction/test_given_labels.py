"""Predicting labels that were given, a profile's attribute, and conversion."""

import numpy as np
import pandas as pd
import pytest
from planted import END, WEEK

import habitus
from habitus import HabitusError
from habitus.outputs import read_metadata


@pytest.fixture(scope="module")
def labels(steady):
    rate = steady[1].rate
    return pd.DataFrame(
        {
            "user": rate.index,
            "busy": np.where(rate > 1, "yes", "no"),
            "band": pd.qcut(rate, 3, ["low", "{mid}", "high"]).astype(str),
            "rate": rate,
        }
    )


def held_out(store, table, column, **options):
    """Fits on 400 users' labels, and scores 300 others."""
    known = table[:400].filter(["user", "at"]).assign(label=table[column])
    users = table.user[400:700].tolist()
    scores = habitus.predict(store, known, users=users, at=END, reasons=1, **options)
    return scores.to_pandas().assign(label=table[column][400:700].to_numpy())


def test_labels_may_be_yes_or_no_classes_or_numbers(steady_store, labels):
    busy, band, rate = (held_out(steady_store, labels, c) for c in ("busy", "band", "rate"))
    assert ((busy.score > 0.5) == (busy.label == "yes")).mean() > 0.8
    assert (band["class"] == band.label).mean() == pytest.approx(band.score.mean(), abs=0.1)
    assert band.score.mean() > 0.65
    assert (
        rate.score.corr(rate.label) > 0.85 and rate.label.between(rate.low, rate.high).mean() > 0.7
    )


def test_dated_labels_are_used_only_once_they_are_settled(steady_store, labels):
    dated = labels.assign(at=END - WEEK * (1 + labels.user % 20 / 10))
    found = held_out(steady_store, dated, "busy", horizon="7d")
    unsettled = dated[:400].assign(at=END - WEEK / 2, label="no").filter(["user", "at", "label"])
    known = dated[:400].filter(["user", "at"]).assign(label=dated.busy)
    options = {"users": found.user.tolist(), "at": END, "horizon": "7d"}
    again = habitus.predict(steady_store, pd.concat([known, unsettled]), **options)
    assert again["score"].to_pylist() == found.score.tolist()
    with pytest.raises(HabitusError, match="No label of labels is settled by"):
        habitus.predict(steady_store, known, **options | {"horizon": "30d"})


@pytest.mark.parametrize(
    ("column", "later"),
    [("busy", "maybe"), ("band", "rare"), ("rate", "unknown"), ("is_busy", 0.5)],
)
def test_labels_that_are_not_settled_decide_neither_classes_nor_type(
    steady_store, labels, column, later
):
    labels = labels.assign(is_busy=1.0 * (labels.rate > 1))
    labels.loc[:2, "band"] = "rare"
    known = pd.DataFrame({"user": labels.user, "at": END - 2 * WEEK, "label": labels[column]})[:150]
    unsettled = known[:20].assign(at=END - WEEK / 2, label=later)
    both = pd.concat([known, unsettled]).astype({"label": str})
    alone, with_later = (
        habitus.predict(steady_store, table, users=list(range(50)), at=END, horizon="7d")
        for table in (known, both)
    )
    assert alone.equals(with_later)


def test_a_backtest_learns_at_each_cutoff_the_classes_known_by_then(steady_store, labels):
    weeks = [labels[["user"]].assign(at=END - n * WEEK, label=labels.band)[:150] for n in range(4)]
    weeks[1].loc[:20, "label"] = "new"
    weeks[3].loc[weeks[3].label == "low", "label"] = "high"
    tested = habitus.backtest(steady_store, pd.concat(weeks), horizon="7d")
    classes = tested.predictions.to_pandas().groupby("at")["class"].nunique()
    assert classes.tolist() == [3, 4]
    assert "settled then ask: Whose label is “{mid}”" in tested.results["notes"][0]


def test_labelled_users_who_are_not_in_the_log_teach_what_no_history_means(steady_store, labels):
    absent = pd.DataFrame({"user": range(-100, 0), "busy": "yes"})
    table = (
        pd.concat([absent, labels[:300]]).filter(["user", "busy"]).rename(columns={"busy": "label"})
    )
    scores = habitus.predict(steady_store, table, users=[-500], at=END, reasons=1).to_pylist()[0]
    assert scores["score"] > 0.8 and not scores["eligible"]


def test_an_attribute_is_not_predicted_from_itself(steady_store, labels):
    coin = np.random.default_rng(0).choice(["heads", "tails"], len(labels))
    profile = labels[["user"]].assign(coin=pd.Series(coin).mask(labels.user >= 500))
    scores = habitus.predict(steady_store, "attribute:coin", profile=profile, reasons=3).to_pandas()
    assert not scores.filter(like="reason").stack().dropna().str.contains("coin is").any()
    assert scores.score[scores.user >= 500].mean() == pytest.approx(0.5, abs=0.06)


def test_conversion_is_scored_for_each_user(shop):
    """Even users go on to buy half of what they view, and odd ones never do."""
    views = shop.assign(action="view", item=(shop.index % 997).astype(str))
    buys = views[(views.user % 2 == 0) & (views.index % 2 == 0)]
    log = pd.concat([views, buys.assign(action="buy", time=buys.time + pd.Timedelta(minutes=1))])
    scores = habitus.predict(log, "convert:view>buy")
    (about,) = read_metadata(scores)["tasks"]
    assert about["question"].startswith("If a user has 'view' with") and not about["drift"]
    scores = scores.to_pandas()
    even, odd = scores.groupby(scores.user % 2).score.mean()
    assert odd < 0.1 and 0.35 < even < 0.6

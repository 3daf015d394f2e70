"""A backtest of lists, against `recommend` and against plain loops over the log."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from browsers import open_browser, set_width
from games import HOSTILE
from logs import START
from typer.testing import CliRunner

import habitus
from habitus import HabitusError
from habitus.cli.commands import app
from habitus.evaluation.backtesting.lists import trials

HORIZON, TOP = pd.Timedelta(days=14), 5
AT = START + pd.Timedelta(days=98)
WINDOW = {"at": AT, "horizon": "14d", "top": TOP, "where": "value > 10"}
MEASURES = ("ndcg", "recall", "hit_rate", "repeat_recall", "discovery_recall")


@pytest.fixture(scope="module")
def log(shop):
    """Some users and one item first appear after a cutoff. A user has one event a day at most."""
    log = shop[(shop.user % 10 > 0) | (shop.time >= AT)]
    log = log[(log.item != "item 5") | (log.time >= AT)]
    log = log.assign(day=log.time.dt.floor("D")).drop_duplicates(["user", "day"])
    log = log.assign(time=log.day + pd.to_timedelta(1 + log.user, "s")).drop(columns="day")
    return log.replace({"item": {"item 1": HOSTILE}}).assign(user="<i>" + log.user.astype(str))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lists")


@pytest.fixture(scope="module")
def tested(log, folder):
    return habitus.backtest(log, ["next", "events", "next-new"], cutoffs=2, output=folder, **WINDOW)


def lists_of(tested, task, who, at=AT):
    rows = tested.predictions.to_pandas()
    rows = rows[(rows.task == task) & (rows.list == who) & (rows["at"].dt.tz_convert(None) == at)]
    return rows.sort_values("rank").groupby("user").item.agg(list).to_dict()


def around(log, at):
    log = log[log.value > 10]
    past, future = log[log.time < at], log[(log.time >= at) & (log.time < at + HORIZON)]
    return past, *(part.groupby("user").item.agg(set).to_dict() for part in (past, future))


def naive_measures(listed, used, had):
    def recall(items):
        return len(items & set(listed)) / len(items) if items else np.nan

    gain = sum(1 / math.log2(rank + 1) for rank, item in enumerate(listed, 1) if item in used)
    ideal = sum(1 / math.log2(rank + 1) for rank in range(1, min(TOP, len(used)) + 1))
    return gain / ideal, recall(used), gain > 0, recall(used & had), recall(used - had)


def test_the_metrics_equal_a_naive_versions(tested, log):
    rows = [row for row in tested.metrics if row["task"] != "events"]
    assert {(row["task"], row["scores"], row["history"]) for row in rows} == {
        ("next", "favourites", True),
        *(
            (t, s, h)
            for t in ("next", "next-new")
            for s in ("predictor", "popular")
            for h in (0, 1)
        ),
    }
    for row in rows:
        at = pd.Timestamp(row["at"]).tz_convert(None)
        past, had, used = around(log, at)
        if row["task"] == "next-new":
            used = {user: items - had.get(user, set()) for user, items in used.items()}
        users = [user for user in used if used[user] and (user in had) == row["history"]]
        lists = lists_of(tested, row["task"], row["scores"], at)
        each = [naive_measures(lists[user], used[user], had.get(user, set())) for user in users]
        expected = pd.DataFrame(each, columns=MEASURES).mean().to_dict()
        expected = {name: None if np.isnan(mean) else mean for name, mean in expected.items()}
        listed = {item for user in users for item in lists[user]}
        expected |= {"rows": len(users), "coverage": len(listed) / past.item.nunique()}
        assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_the_rivals_equal_naive_versions(tested, log):
    past, had, _ = around(log, AT)
    past = past.assign(age=(AT - past.time) / HORIZON)
    latest = past.groupby(["item", "user"]).age.min()
    chart = list((0.5 ** (4 * latest)).groupby("item").sum().sort_values(ascending=False).index)
    own = (0.5 ** (past.age / 2)).groupby([past.user, past.item]).sum()
    assert set(map(tuple, lists_of(tested, "next", "popular").values())) == {tuple(chart[:TOP])}
    for user, found in lists_of(tested, "next-new", "popular").items():
        assert found == [item for item in chart if item not in had.get(user, ())][:TOP]
    for user, found in lists_of(tested, "next", "favourites").items():
        favourites = list(own[user].sort_values(ascending=False).index)
        assert found == list(dict.fromkeys(favourites + chart))[:TOP]


def test_the_lists_are_recommends_from_a_log_that_ends_at_the_cutoff(tested, log):
    past = log[log.time < AT]
    recommender = habitus.Recommender(horizon="14d", where="value > 10").fit(past, at=AT)
    for task in ("next", "next-new"):
        found = lists_of(tested, task, "predictor")
        lists = recommender.recommend(past, at=AT, users=list(found), top=TOP, new=task != "next")
        assert found == lists.to_pandas().groupby("user").item.agg(list).to_dict()


def test_the_summary_agrees_with_the_rows_and_names_no_user(tested, folder):
    text = (folder / "backtest.json").read_text()
    task, other, _ = json.loads(text)["tasks"]
    assert "<i>" not in text and task["used_unseen"] > 0
    assert [c["at"] for c in task["cutoffs"]] == [c["at"] for c in other["cutoffs"]]

    rows = pd.read_parquet(folder / "predictions.parquet").query("task == 'next'")
    rows = rows[rows.history.astype(bool)].assign(recall=rows.label / rows.items_used)
    recalls = rows.groupby(["at", "user", "list"]).recall.sum().unstack()
    leads = (recalls.predictor - recalls.popular).unstack("at")
    lead = task["with_history"]["leads"]["popular"]["recall"]
    assert lead["value"] == pytest.approx(leads.mean().mean())
    error = math.sqrt((((leads - leads.mean()) / leads.count() / 2).sum(axis=1) ** 2).sum())
    assert lead["high"] - lead["low"] == pytest.approx(2 * 1.96 * error, rel=0.2)


def test_the_report_in_a_browser(tested, folder):
    sections = (
        "The top 5 held", "had no history", "Recall of discoveries", "NDCG at each cutoff",
        "The lead over each rival", "Users with no history", "Some users' lists", HOSTILE, "Gains",
        "The lead over the rival", "Coverage is",
    )  # fmt: skip
    with open_browser() as browser:
        browser.get((folder / "report.html").as_uri())
        text = browser.find_element("tag name", "main").text
        places = [text.index(words) for words in sections]
        assert places == sorted(places)
        assert not browser.find_elements("css selector", "img, script, .examples i")
        assert browser.get_log("browser") == []
        for width in (1300, 360):
            set_width(browser, width)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            charts = browser.find_elements("css selector", "#task-1 svg, #task-3 svg")
            assert len(charts) == 2 and all(250 < c.size["width"] < width for c in charts)


def test_the_headline_says_when_a_rival_wins():
    """Users never repeat themselves until the cutoff, and from then they do nothing else."""
    rng = np.random.default_rng(0)
    items = np.array([rng.permutation(200)[:20] for _ in range(60)])
    items = np.column_stack([items, items[:, -1]])
    times = START + pd.to_timedelta(np.tile(np.arange(21), 60), "D")
    log = pd.DataFrame({"user": np.arange(60).repeat(21), "time": times, "item": items.ravel()})
    (task,) = habitus.backtest(log, "next", horizon="1d", cutoffs=1, top=1).results["tasks"]
    assert task["verdict"] == "worse" and task["without_history"] is None
    assert task["headline"][0].startswith("A simple rule made better lists.")
    assert "worse than the user's own favourites (1.000)" in task["headline"][0]
    with pytest.raises(HabitusError, match="No user was eligible for next-new"):
        habitus.backtest(log, "next-new", horizon="1d", cutoffs=1)


def test_the_command_samples_those_who_meet_among_and_gives_a_few_no_verdict(
    shop, tmp_path, monkeypatch
):
    monkeypatch.setattr(trials, "MAX_USERS", 6)
    shop.to_parquet(log := tmp_path / "log.parquet")
    options = ["--top", "3", "--cutoffs", "1", "--among", "max(user) < 50", "-o", str(tmp_path)]
    result = CliRunner().invoke(
        app, ["backtest", str(log), "--task=next", "--task=next-new", *options]
    )
    assert result.stdout.count("Too few users") == 2
    rows = pd.read_parquet(tmp_path / "predictions.parquet").query("task == 'next'")
    assert (rows.user.nunique(), rows["rank"].max()) == (6, 3) and rows.user.max() < 50
    (cutoff,) = json.loads((tmp_path / "backtest.json").read_text())["tasks"][0]["cutoffs"]
    assert cutoff["rows"] == 6 < cutoff["eligible"] <= 50


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda log: habitus.predict(log, "next"), "`habitus recommend`"),
        (lambda log: habitus.evaluate(log, [], ["next-new"]), "`habitus recommend --new`"),
        (lambda log: habitus.backtest(log, "churn", top=5), "--top is the length"),
        (lambda log: habitus.backtest(log, "next", top=0), "--top is from 1"),
        (lambda log: habitus.backtest(log, ["next", "next"]), "named twice"),
        (lambda log: habitus.backtest(log[["user", "time"]], "next"), "no items to recommend"),
    ],
)
def test_a_mistake_is_explained(shop, call, said):
    with pytest.raises(HabitusError, match=said):
        call(shop)

"""With the same defaults, it learns how each kind of log's users choose."""

import pandas as pd
import pytest
from item_logs import AT, DAY, films, news, precision

import habitus
from habitus.prediction.recommending import catalogue


def popular(log, length, top):
    """For each user, the commonest items of the last `length` that they have not had."""
    past = log[log.time < AT]
    chart = past[past.time >= AT - length].item.value_counts().index
    rows = [
        (user, item)
        for user, own in past.groupby("user").item
        for item in chart[~chart.isin(own)][:top]
    ]
    return pd.DataFrame(rows, columns=["user", "item"])


def test_groceries_that_are_due_beat_favourites(grocer, ask):
    counts = grocer[grocer.time < AT].value_counts(["user", "item"]).reset_index()
    favourites, lists = counts.groupby("user").head(3), ask(top=3)
    assert lists["repeat"].all()
    assert precision(lists, grocer, 7 * DAY) > precision(favourites, grocer, 7 * DAY) + 0.1


@pytest.mark.parametrize("pool", [catalogue.POOL, 10], ids=["in the pool", "by neighbours"])
def test_films_are_unseen_and_of_the_users_genre(pool, monkeypatch):
    monkeypatch.setattr(catalogue, "POOL", pool)
    lists = habitus.recommend(films(), at=AT, horizon="7d", top=5, reasons=3).to_pandas()
    assert not lists["repeat"].any()
    assert (lists.item.str[5].astype(int) == lists.user % 5).mean() > 0.95
    reasons = lists.melt(["user", "item"], ["reason_1", "reason_2", "reason_3"])
    named = reasons.assign(other=reasons.value.str.extract("goes with (.*), which")[0]).dropna()
    seen = films().query("time < @AT")[["user", "item"]].rename(columns={"item": "other"})
    assert len(named.merge(seen)) == len(named) > len(lists) / 2


def test_news_beats_the_chart_of_any_period():
    log, horizon = news(), DAY / 4
    lists = habitus.recommend(log, at=AT, horizon="6h", top=3).to_pandas()
    assert not lists["repeat"].any()
    charts = [precision(popular(log, DAY / 24 * n, 3), log, horizon) for n in (1, 2, 6, 24)]
    assert precision(lists, log, horizon) > 1.1 * max(charts)


def test_a_model_of_any_method_adds_its_opinion(tmp_path):
    log = films()
    model = habitus.pretrain(log, method="cm-ptm", until=AT, epochs=1, cuts=1)
    options = {"at": AT, "top": 5}
    lists = habitus.recommend(log, model=model, horizon="7d", save=tmp_path, **options)
    assert lists != habitus.recommend(log, horizon="7d", **options)
    assert lists == habitus.recommend(log, recommender=tmp_path, **options)
    assert (lists.to_pandas().eval("item.str.slice(5, 6).astype('int') == user % 5")).mean() > 0.9
    with pytest.raises(habitus.HabitusError, match="has seen what follows"):
        habitus.recommend(log, model=model, at=AT - DAY)

"""The hand-made counts."""

import numpy as np
import pandas as pd
from tiny_logs import AT

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.prediction.features.counts import CountFeatures, commonest_names
from habitus.prediction.features.events import Events


def counts_of(store, days=4):
    names = commonest_names(store, AT.value // 1000, days * DAY)
    return CountFeatures(store, names, days * DAY, has_value=True)


def test_counts_agree_with_pandas(log, store):
    cutoff, horizon = AT.value // 1000, 4
    (events,) = Events.in_chunks(history := HistoryWindow.before(store, cutoff))
    log = log[log.time < AT].assign(age=(AT - log.time) / pd.Timedelta(days=1))
    found = counts_of(store, horizon).of_users(events).matrix[history.lengths > 0]
    week = log[log.age <= horizon].groupby("user")
    users, clicks = log.groupby("user"), log[log.action == "click"]
    days = users.age.apply(lambda ages: pd.Series(np.unique(ages // 1)).diff().max())
    expected = [
        users.size(), users.item.nunique(), users.value.mean(), users.age.min(), users.age.max(),
        users.age.std(ddof=0), days.fillna(0), week.value.mean(),
        clicks[clicks.source == "shop"].groupby("user").age.min(),
        *(x.reindex(users.size().index, fill_value=0) for x in (
            week.size(), week.item.nunique(), week.time.nunique(), week.value.sum(),
            log[log.item == "1"].groupby("user").size(),
        )),
    ]  # fmt: skip
    for series in expected:
        column = series.reindex(users.size().index).to_numpy()[:, None]
        assert np.isclose(found, column, atol=1e-3, equal_nan=True).all(axis=0).any()


def test_a_users_own_use_of_the_target_agrees_with_pandas(log, store):
    history = HistoryWindow.before(store, AT.value // 1000)
    history, log = history[history.lengths > 0], log[log.time < AT]
    items, categories = (
        np.full(len(history), store.code(*target))
        for target in (("item", "1"), ("category", "genre 2"))
    )
    (events,) = Events.in_chunks(history)
    found = counts_of(store).of_targets(events, items, categories).matrix
    for column, is_target in ((0, log.item == "1"), (3, log.category == "genre 2")):
        assert found[:, column].tolist() == is_target.groupby(log.user).sum().tolist()

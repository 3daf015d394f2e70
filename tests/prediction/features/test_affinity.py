"""How users stand with an item, against pandas and plain algebra."""

import numpy as np
import pandas as pd
import pytest
from logs import START
from scipy import sparse

from habitus.history.window import HistoryWindow
from habitus.prediction.features import affinity
from habitus.prediction.features.affinity import CATEGORY, OWN, RELATED, Population
from habitus.tasks import open_context

AT, HORIZON = START + pd.Timedelta(days=100), 10


def features_of(log, item, category):
    """Each user's, by id."""
    with open_context(log, ["churn"], False, at=AT, horizon=f"{HORIZON}d") as context:
        history = HistoryWindow.before(context.store, context.cutoff)
        population = Population(context, context.cutoff, np.arange(len(history)))
        (found,) = population.affinity([item], [category]).features(context, history)
        ids = context.store.users["user"].to_pylist()
    return lambda *name: pd.Series(found.column(*name), ids).sort_index()


def test_use_of_an_item_and_its_category_agrees_with_pandas(shop):
    column = features_of(shop, "item 5", "aisle 1")
    log = shop[shop.time < AT].assign(age=(AT - shop.time) / pd.Timedelta(days=1))
    log["day"] = np.ceil(log.age)
    every = log.groupby("user").day.nunique()
    for topic, own in (
        (OWN, log[log["item"] == "item 5"]),
        (CATEGORY, log[log.category == "aisle 1"]),
    ):
        days = own.drop_duplicates(["user", "day"]).sort_values("day").groupby("user").day
        visits = days.size().reindex(every.index, fill_value=0)
        expected = {
            "visits": visits,
            "recency": own.groupby("user").age.min(),
            "first": days.max(),
            "gap": days.agg(lambda x: x.diff().mean()),
            "rate_1": days.agg(lambda x: np.exp(-x / HORIZON).sum()).reindex(every.index).fillna(0),
            "fraction": visits / (every + 1),
        }
        for key, numbers in expected.items():
            found = column(topic, key)[every.index]
            np.testing.assert_allclose(found, numbers.reindex(every.index), 1e-5, err_msg=key)


def test_an_item_that_goes_with_the_target_points_to_it_and_the_target_does_not(shop):
    def adding(item, users):
        return (
            shop[shop.user.isin(users)]
            .groupby("user")
            .head(3)
            .assign(item=item, time=AT - pd.Timedelta(days=3))
        )

    log = pd.concat(
        [
            shop,
            adding("sign", range(80)),
            adding("target", range(60)),
            adding("target", range(80, 100)),
        ]
    )
    scores = features_of(log, "target", "")(RELATED, "affinity_0")
    assert scores[60:80].min() > scores[80:].max()


def test_conjugate_gradients_reach_the_ridge_solution():
    rng = np.random.default_rng(0)
    x, y = rng.random((400, 6)) * (rng.random((400, 6)) < 0.4), rng.random((400, 2)) < 0.3
    counts, is_free = rng.random((400, 2)) < 0.8, np.arange(6)[:, None] != [0, 3]
    profiles = affinity._Profiles(*(sparse.csr_array(m, dtype=np.float32) for m in (x, x.T)))
    found = affinity._ridge(profiles, y, counts, is_free, penalty=3)
    for target in range(2):
        a, b = x[counts[:, target]][:, is_free[:, target]], y[counts[:, target], target]
        a = np.column_stack([a, np.ones(len(a))])  # an intercept, with a penalty of 1
        expected = np.linalg.solve(a.T @ a + np.diag([3] * 5 + [1]), a.T @ b)[:5]
        scale = np.sqrt(b.var() * len(b) / 400)
        assert found[is_free[:, target], target] == pytest.approx(expected / scale, rel=1e-3)
    assert not found[~is_free].any()

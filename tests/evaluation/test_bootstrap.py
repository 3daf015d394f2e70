"""Metrics under weights, and intervals and p-values from resamples."""

import numpy as np
import pytest
from sklearn.metrics import d2_tweedie_score

from habitus.evaluation.bootstrap import d2, estimate, mean_over_rows, resamples, top_share
from habitus.evaluation.metrics import Ranking


def test_the_interval_holds_95_percent_and_the_test_is_two_sided():
    draws = np.append(np.arange(1001.0) - 100, np.nan)
    expected = {"value": 400, "low": -75, "high": 875, "p": 2 * 102 / 1002}
    assert estimate(400, draws) == pytest.approx(expected)
    assert estimate(-400, -draws)["p"] == pytest.approx(expected["p"])


def test_a_metric_with_no_value_has_no_interval():
    assert set(estimate(np.nan, np.ones(5)).values()) == {None}


def test_a_weight_is_as_many_copies_of_the_users_rows():
    rng = np.random.default_rng(0)
    users, scores = rng.integers(40, size=150), rng.integers(1, 9, 150) / 2  # with many ties
    labels, weights = rng.poisson(scores).astype(float), next(resamples(40))[:, :5]
    statistics = (
        top_share(users, 40, labels, scores, 0.1),
        d2(users, 40, labels, scores),
        mean_over_rows(users, 40, labels),
    )
    for index, column in enumerate(weights.T):
        y, s = (values.repeat(column[users].astype(int)) for values in (labels, scores))
        expected = Ranking(y, s).recall_in(0.1), d2_tweedie_score(y, s, power=1), y.mean()
        assert [statistic(weights)[index] for statistic in statistics] == pytest.approx(expected)

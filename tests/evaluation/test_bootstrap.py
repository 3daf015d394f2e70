"""Intervals and p-values from resamples."""

import numpy as np
import pytest

from habitus.evaluation.bootstrap import estimate


def test_the_interval_holds_95_percent_and_the_test_is_two_sided():
    draws = np.append(np.arange(1001.0) - 100, np.nan)
    expected = {"value": 400, "low": -75, "high": 875, "p": 2 * 102 / 1002}
    assert estimate(400, draws) == pytest.approx(expected)
    assert estimate(-400, -draws)["p"] == pytest.approx(expected["p"])


def test_a_metric_with_no_value_has_no_interval():
    assert set(estimate(np.nan, np.ones(5)).values()) == {None}

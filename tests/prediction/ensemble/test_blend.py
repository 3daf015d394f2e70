"""Weighing the members, on features made for the purpose. Column 0 is a forecast."""

import numpy as np
import pytest
from scipy.special import expit

from habitus.prediction.ensemble.blend import Blend, Design
from habitus.prediction.ensemble.links import Link
from habitus.prediction.ensemble.members import Examples

ROWS = 6000
WINDOWS = np.arange(ROWS) % 3


@pytest.fixture
def x():
    return np.random.default_rng(0).normal(size=(ROWS, 4)).astype(np.float32)


def fitted(x, z, link=Link.LOGIT, offsets=0.0, **design):
    rng = np.random.default_rng(1)
    y = rng.random(ROWS) < expit(z) if link is Link.LOGIT else rng.poisson(np.exp(z))
    examples = Examples(link, x, 1.0 * y, np.ones(ROWS), offsets + 0 * z, WINDOWS, 1.0 * WINDOWS)
    return Blend.fit(examples, Design([1, 2, 3], [3], **design), WINDOWS > 0, WINDOWS == 0)


def test_the_level_is_the_latest_windows_without_what_sampling_added(x):
    offsets = np.array([1.0, 0, 2])[WINDOWS]
    blend = fitted(x, x[:, 1] + np.array([-2, 3, -5])[WINDOWS] + offsets, offsets=offsets)
    assert expit(blend.outputs(x)).mean() == pytest.approx(expit(x[:, 1] - 2).mean(), rel=0.1)


def test_probabilities_are_near_the_true_ones(x):
    z = x[:, 1] + 2 * (x[:, 2] > 0) - 1
    assert np.abs(expit(fitted(x, z).outputs(x)) - expit(z)).mean() < 0.04


def test_later_windows_count_for_more(x):
    blend = fitted(x, 2 * x[:, 1] * np.array([1, 0, -1])[WINDOWS])  # the effect has reversed
    assert np.corrcoef(blend.outputs(x), x[:, 1])[0, 1] > 0.7


def test_a_forecast_that_saw_the_labels_can_lose_weight_but_not_gain_any(x):
    def weight(z, **design):
        return fitted(x, z, forecast=0, **design).weights["forecast"]

    usual = 2 / 5.65
    assert weight(x[:, 1]) < 0.5 * usual
    assert weight(2 * x[:, 0]) == pytest.approx(usual, abs=0.03)
    assert weight(2 * x[:, 0], forecast_saw_labels=False) > 2 * usual


def test_contributions_add_up_and_a_forecast_is_credited_only_with_what_it_adds(x):
    x[:, 0] = 2 * x[:, 1] + 0.2 * x[:, 0]
    blend = fitted(x, 2 * x[:, 1], forecast=0)
    parts = blend.contributions(x)
    assert np.ptp(blend.outputs(x) - parts.sum(axis=1)) < 1e-4
    assert blend.weights["forecast"] > 0.25 and parts[:, 0].std() < 0.15 * parts[:, 1].std()


def test_amounts_reach_past_the_examples_and_have_intervals(x):
    x[:, 1] = np.exp(x[:, 1] + 1)
    blend = fitted(x, np.log(x[:, 1]), Link.LOG, estimate=1)
    expected = blend.scale * np.exp(blend.outputs(x))
    assert expected.sum() == pytest.approx(x[:, 1].sum(), rel=0.05)
    low, high = blend.intervals.around(expected)
    y = np.random.default_rng(2).poisson(x[:, 1])
    assert 0.75 < ((low <= y) & (y <= high)).mean() < 0.92
    largest = x[[x[:, 1].argmax()]]
    tenfold = blend.outputs(largest * [1, 10, 1, 1]) - blend.outputs(largest)
    assert np.exp(tenfold) > 2


def test_the_level_moves_half_as_far_as_it_did_a_year_before(x):
    z = x[:, 1] + np.array([-1, 0.8, 0])[WINDOWS]
    plain, seasonal = (fitted(x, z, season=season).intercept for season in ((), (1, 2)))
    assert seasonal - plain == pytest.approx(0.4, abs=0.07)

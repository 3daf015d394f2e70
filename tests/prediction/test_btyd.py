"""Buy till you die, against users who are simulated by its own story."""

import numpy as np
import pytest

from habitus.prediction.features.btyd import BuyTillYouDie

TRUE, USERS, TENURE, HORIZON = BuyTillYouDie(1.5, 1.0, 1.0, 6.0), 20_000, 6.0, 2.5


def test_it_recovers_its_parameters_and_forecasts_without_bias():
    rng = np.random.default_rng(0)
    rates, leaving = rng.gamma(TRUE.r, 1 / TRUE.alpha, USERS), rng.beta(TRUE.a, TRUE.b, USERS)
    times = rng.exponential(1 / rates[:, None], (USERS, 150)).cumsum(axis=1)
    times[np.arange(1, 151) >= rng.geometric(leaving)[:, None]] = np.inf
    x, last = (times < TENURE).sum(axis=1), np.where(times < TENURE, times, 0).max(axis=1)
    later, tenure = (times < TENURE + HORIZON).sum(axis=1) - x, np.full(USERS, TENURE)

    model = BuyTillYouDie.fit(x, last, tenure)
    assert model == pytest.approx(TRUE, rel=0.15)
    _, returns, visits = model.forecast(x, last, tenure, HORIZON)
    for some in np.array_split(np.argsort(visits), 4):
        assert visits[some].mean() == pytest.approx(later[some].mean(), rel=0.05, abs=0.02)
        assert returns[some].mean() == pytest.approx((later[some] > 0).mean(), abs=0.02)

"""The rates and rhythms, against a loop over each user's visits."""

import numpy as np
import pandas as pd
import pytest
from logs import START, shop_log

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.io.opening import open_log
from habitus.prediction.features.counts import (
    FREQUENCY,
    RECENCY,
    TENURE,
    VALUE,
    VARIETY,
    VOLUME,
    CountFeatures,
    commonest_names,
    use_of,
)
from habitus.prediction.features.events import Events
from habitus.prediction.features.rates import SEASON, SIZE, TIME_SCALES, TREND, activity_rates

AT = START + pd.Timedelta(days=400)


def naive(own, horizon):
    """From one user's events, newest first."""
    visits = own.groupby(np.ceil(own.age / min(1, horizon / 8)))
    ages, sizes, values = (
        x.to_numpy() for x in (visits.age.min(), visits.size(), visits.value.sum())
    )
    gaps, tenure = pd.Series(np.diff(ages)), ages[-1]

    def rate(index, weights=1):
        scale = TIME_SCALES[index] * horizon
        exposure = scale * (1 - np.exp(-(tenure + horizon) / scale)) / horizon
        return (weights * np.exp(-ages / scale)).sum() / exposure

    latest, longer = own[:50], gaps[gaps >= ages[0]]
    weights, is_refund = np.exp(-np.arange(len(latest)) / 2), latest.action == "refund"
    a_year_ago = ((364 - horizon < ages) & (ages <= 364)).sum()
    periods = set(ages[ages < 6 * horizon] // horizon)
    return {
        (RECENCY, "recency"): ages[0],
        (RECENCY, "gap"): gaps.mean(),
        (RECENCY, "overdue"): ages[0] / gaps.mean(),
        (RECENCY, "longer"): len(longer),
        (RECENCY, "ended"): (longer < ages[0] + horizon).mean(),
        (FREQUENCY, "visits"): len(ages),
        (FREQUENCY, "ages_2"): ages[4] if len(ages) > 4 else np.nan,
        (FREQUENCY, "last_gap"): gaps.get(0, np.nan),
        (FREQUENCY, "irregularity"): gaps.std(ddof=0) / gaps.mean(),
        (FREQUENCY, "periods_1"): len(periods) / min(6, tenure // horizon + 1),
        **{(FREQUENCY, f"rate_{index}"): rate(index) for index in range(len(TIME_SCALES))},
        (TENURE, "tenure"): tenure,
        (TENURE, "lifetime"): tenure - ages[0],
        (TREND, "trend"): rate(2) / rate(4),
        (VOLUME, "rate_3"): rate(3, sizes),
        (SIZE, "last_events"): sizes[0],
        (SIZE, "events"): sizes.mean(),
        (SIZE, "pace"): np.exp(np.log(latest.age.diff() + 1e-5).mean()),
        (SEASON, "visits"): a_year_ago if tenure > 364 - horizon else np.nan,
        (VALUE, "rate_3"): rate(3, values),
        (VALUE, "per_visit"): values.mean(),
        (VALUE, "last_visit"): values[0],
        (VALUE, "largest"): own.value.max(),
        (VALUE, "least"): own.value.min(),
        (VARIETY, "novelty"): latest["item"].nunique() / len(latest),
        (use_of("shop refund"), "fraction_0"): weights @ is_refund / weights.sum(),
    }


@pytest.mark.parametrize("horizon", [4, 30])
def test_rates_agree_with_a_loop(horizon):
    log = shop_log(30, 420)
    log = log[(log.user > 2) | ~log.user.duplicated()]  # some came only once
    log = log.assign(action=log.action.mask(log.value < 20, "refund"), value=log.value - 20.0)
    with open_log(log) as store:
        history = HistoryWindow.before(store, cutoff := AT.value // 1000)
        counts = CountFeatures(store, commonest_names(store, cutoff, 99 * DAY), horizon * DAY, True)
        (events,) = Events.in_chunks(history)
        found, ids = activity_rates(events, counts), store.users["user"].to_pylist()
    log = log[log.time < AT].assign(age=(AT - log.time) / pd.Timedelta(days=1))
    for user, own in log.sort_values("age").groupby("user"):
        for name, expected in naive(own, horizon).items():
            number = found.column(*name)[ids.index(user)]
            assert number == pytest.approx(expected, rel=1e-4, abs=1e-5, nan_ok=True), name

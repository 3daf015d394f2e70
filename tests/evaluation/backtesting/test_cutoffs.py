"""Which cutoffs a backtest takes, and what it says when there are fewer than were asked for."""

import pandas as pd
import pytest
from logs import START

import habitus
from habitus import HabitusError
from habitus.evaluation.backtesting.cutoffs import given_periods, timed_periods
from habitus.instants import DAY, parse_instant
from habitus.tasks import make_task, open_context


def day(number):
    return START + pd.Timedelta(days=number)


def days(cutoffs):
    return [(cutoff - parse_instant(START)) / DAY for cutoff in cutoffs]


def timed(log, count, **options):
    with open_context(log, ["churn"], True, **options) as context:
        return days(period.cutoff for period in timed_periods(context, count))


def test_they_are_a_horizon_apart_and_end_with_the_log(shop_store):
    assert timed(shop_store, 3, horizon="10d") == [110, 100, 90]
    assert timed(shop_store, 2, horizon="10d", at=day(55)) == [55, 45]
    assert timed(shop_store, 99, horizon="7d") == list(range(113, 10, -7))


def test_those_that_a_gap_spoils_are_passed_over(shop):
    log = shop[~shop.time.between(day(91), day(99))]
    assert timed(log, 3, horizon="10d") == [110, 80, 70]


def test_a_short_log_has_fewer_and_says_so(shop_store):
    tested = habitus.backtest(shop_store, "events", horizon="40d")
    assert len(tested.results["tasks"][0]["cutoffs"]) == 1
    assert "allows 1 of the 3 cutoffs" in tested.summary()["notes"][0]
    assert "allows 1 of the 3 cutoffs" in tested.html


def test_an_earlier_cutoff_that_cannot_be_fitted_is_left_out(shop_store):
    among = "max(days_ago) > 98"
    tested = habitus.backtest(shop_store, "events", horizon="10d", among=among, cutoffs=2)
    assert len(tested.results["tasks"][0]["cutoffs"]) == 1
    assert "2023-10-09T00:00:00Z is left out. No user was eligible" in tested.results["notes"][0]


def test_given_labels_are_grouped_by_the_horizon_and_need_earlier_ones(shop_store):
    def periods(numbers, latest=None):
        table = pd.DataFrame({"user": range(10), "label": [0, 1] * 5})
        labels = pd.concat(table.assign(at=day(number)) for number in numbers)
        with open_context(shop_store, [labels], True, horizon="10d") as context:
            return list(map(days, given_periods(make_task(labels, context), 9, latest)))

    numbers = 20, 25, 30, 60, 61, 65, 70
    assert periods(numbers) == [[61, 70], [60, 60], [30, 30]]
    assert periods(numbers, parse_instant(day(64))) == [[60, 61], [30, 30]]
    with pytest.raises(HabitusError, match="none is left to test on"):
        periods([20, 29])

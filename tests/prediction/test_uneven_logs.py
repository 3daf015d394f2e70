"""Strays, gaps and monthly bills do not mislead an audience."""

import numpy as np
import pandas as pd
import pytest
from logs import QUICK, START, real_leavers

import habitus
from habitus import HabitusError
from habitus.prediction.audiences import rank_audience
from habitus.tasks import open_context

DAY = pd.Timedelta(days=1)
END = START + 120 * DAY


def without(log, first, last):
    return log[~log.time.between(START + first * DAY, START + last * DAY)]


@pytest.mark.parametrize("stray", [END + 10 * DAY, "2093-01-01", "1970-01-01"])
def test_a_stray_row_changes_no_default(shop, shop_model, stray):
    dirty = pd.concat([shop, shop[:1].assign(user=9999, time=pd.Timestamp(stray))])
    clean, found = (rank_audience(shop_model, one, "churn") for one in (shop, dirty))
    assert found.summary["strays"] == 1
    assert all(found.summary[k] == clean.summary[k] for k in ("at", "windows", "eligible"))
    np.testing.assert_allclose(found.table["score"], clean.table["score"], atol=0.02)
    assert shop_model.embed(dirty).slice(0, 300).equals(shop_model.embed(shop))
    assert habitus.pretrain(dirty, **QUICK).cutoff == shop.time.max().value // 1000 + 1


def test_a_model_that_was_trained_on_the_strays_too_is_still_of_use(shop):
    dirty = pd.concat([shop, shop[:1].assign(time=END + 30 * DAY)])
    model = habitus.pretrain(dirty, until=END + 31 * DAY, **QUICK)
    assert model.embed(dirty).column_names == ["user", "embedding", "event_timestamp"]
    assert len(habitus.audience(model, dirty, "churn")) > 200


def test_a_stray_in_1970_does_not_lengthen_a_short_logs_windows(shop):
    short = shop[shop.time < START + 36 * DAY]
    dirty = pd.concat([short, short[:1].assign(time=pd.Timestamp(0))])
    with open_context(dirty, ["adopt:item 1"], is_tested=False) as context:
        assert context.windows.summary()["horizon"] == "3d"


def test_no_prediction_is_made_in_or_just_after_a_gap(shop, shop_model):
    with pytest.raises(HabitusError, match=r"the gap of 10d from 2023-10-28.*--at 2023-10-28"):
        habitus.audience(shop_model, shop, "churn", at=END + 10 * DAY)
    with pytest.raises(HabitusError, match=r"the gap of 6(\.\d+)?d from 2023-10-2"):
        habitus.audience(shop_model, without(shop, 113.5, 119.5), "churn")


def test_a_window_that_holds_a_gap_teaches_nothing(shop, shop_model):
    broken, at = without(shop, 100, 106), START + 113 * DAY
    with open_context(broken, ["churn"], is_tested=False, at=at) as context:
        assert context.train_cutoffs[0] == (START + 92 * DAY).value // 1000
    expected = rank_audience(shop_model, broken, "churn", at=at).summary["expected_positives"]
    assert expected == pytest.approx(real_leavers(broken, at)[1], rel=0.3)
    with pytest.raises(HabitusError, match=r"cannot be tested on, because of the gap.*2023-10-0"):
        habitus.evaluate(broken, shop_model, "churn", at=START + 98 * DAY)


@pytest.mark.parametrize("billing_days", [1, 28])
def test_monthly_payers_are_not_all_leavers(billing_days, capsys):
    rng = np.random.default_rng(0)
    months = rng.geometric(0.05, 1500).clip(max=14)
    rows = [
        (user, START + (user % billing_days) * DAY + pd.DateOffset(months=month))
        for user in range(1500)
        for month in range(months[user])
    ]
    log = pd.DataFrame(rows, columns=["user", "time"])
    found = rank_audience(habitus.pretrain(log, **QUICK), log, "churn")
    assert found.summary["windows"]["horizon"] == "45d"
    assert "usually 31d apart" in capsys.readouterr().err
    # One in twenty leaves each month, and those whose last payment was within 45 days are eligible.
    assert np.mean(found.table["score"]) == pytest.approx(
        0.095 if billing_days == 1 else 0.075, abs=0.03
    )

"""A log that lacks something gets a sound answer, or a plain statement of what it lacks."""

import numpy as np
import pandas as pd
import pytest
from logs import START, shop_log

import habitus
from habitus import HabitusError
from habitus.outputs import read_metadata

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
DAY = pd.Timedelta(days=1)
LOG = shop_log(200)


def predicted(log, tasks, **options):
    scores = habitus.predict(log, tasks, reasons=2, **options).to_pandas()
    assert np.isfinite(scores.score).all() and scores.reason_1.str.len().min() > 5
    return {task: rows.set_index("user") for task, rows in scores.groupby("task")}


def test_a_log_of_users_and_times_is_enough(capsys):
    found = predicted(LOG[["user", "time"]], ["churn", "events"], at=(at := START + 110 * DAY))
    real = LOG[LOG.time.between(at, at + 7 * DAY)]
    assert found["events"].score.sum() == pytest.approx(len(real), rel=0.15)
    assert not found["churn"].index[:5].isin(real.user).any()
    assert capsys.readouterr().err.splitlines() == [
        "Cutoff 2023-10-19T00:00:00Z; horizon 7d, lapse 14d, recent 30d, memory 180d"
    ]


def test_a_dozen_users_get_scores_and_a_warning(capsys):
    found = predicted(LOG[LOG.user < 12], ["churn", "spend", "use:item 1"])
    assert len(found["spend"]) == 12
    printed = capsys.readouterr().err
    assert "churn: every user had the same outcome" in printed
    assert "spend: there are too few earlier outcomes" in printed


def test_nine_days_are_enough_for_an_hour_ahead():
    log = LOG.assign(time=START + (LOG.time - START) * 9 / 120)
    events = predicted(log, "events", horizon="1h", at=(at := START + 8 * DAY))["events"]
    hourly = log.time.between(at, at + DAY / 2).sum() / 12
    assert events.score.sum() == pytest.approx(hourly, rel=0.4)
    assert events.reason_1.str.contains("in the last hour").any()


def test_a_horizon_as_long_as_the_history_is_extrapolated(capsys):
    at = START + 60 * DAY
    found = predicted(LOG, ["spend", "sql:avg(value)"], at=at, horizon="60d")
    assert "extrapolating" in capsys.readouterr().err
    assert found["spend"].score.sum() == pytest.approx(LOG.value[LOG.time >= at].sum(), rel=0.25)
    assert found["spend"].low.min() >= 0
    assert found["sql:avg(value)"].score.mean() == pytest.approx(LOG.value.mean(), rel=0.1)


@pytest.mark.parametrize("user", range(3))
def test_labels_of_one_user_need_none_to_be_held_out(user):
    log = LOG[(LOG.user == user) & (LOG.time < START + 32 * DAY)]
    labels = pd.DataFrame({"user": user, "label": np.arange(12) + 0.5})
    assert len(predicted(log, labels, at="end")["labels"]) == 1


def test_spend_is_net_of_refunds():
    log = LOG.assign(value=LOG.value.mask(LOG.index % 8 == 0, -LOG.value))
    spend = predicted(log, "spend", at=(at := START + 100 * DAY))["spend"]
    weekly = log.value[log.time.between(at - 7 * DAY, at + 7 * DAY)].sum() / 2
    assert spend.score.sum() == pytest.approx(weekly, rel=0.15)


def test_when_nobody_is_eligible_the_table_is_empty_and_has_its_columns(capsys):
    among = "max(time) < '2023-10-21' and min(days_ago) < 3"
    scores = habitus.predict(LOG, "events", among=among, reasons=1)
    assert scores.column_names == ["task", "user", "score", "low", "high", "reason_1"]
    assert len(scores) == read_metadata(scores)["tasks"][0]["eligible"] == 0
    assert "No user is eligible for events." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("log", "task", "options", "message"),
    [
        (LOG[["user", "time"]], "adopt:x", {}, "no item column"),
        (LOG[["user", "time"]], "spend", {}, "no value column"),
        (LOG, "adopt:x", {}, "no item 'x'.*--category"),
        (LOG.assign(time=START), "churn", {}, "at one time"),
        (LOG.assign(action="email_sent"), "churn", {}, "counts as a user's activity.*--passive"),
        (LOG, pd.DataFrame({"user": [1, 2, 3], "label": [0.5, 1, 2]}), {"at": "end"}, "needs 10"),
        (
            LOG.assign(action=LOG.category),
            "convert:aisle 0>aisle 1",
            {"horizon": "99d"},
            "too long",
        ),
        (LOG.assign(value=0), "spend", {}, "have the label 0"),
        (LOG, "events", {"among": "count(*) > 9999"}, "No user was eligible.*Loosen --among"),
    ],
)
def test_what_is_missing_is_named(log, task, options, message):
    with pytest.raises(HabitusError, match=message):
        habitus.predict(log, task, **options)

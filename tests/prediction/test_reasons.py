"""Reasons name the real cause, quote the user's real numbers, and do not mislead."""

import re

import numpy as np
import pandas as pd
import pytest
from planted import END, WEEK, with_bad_weeks, with_trials
from scipy.special import logit

import habitus
from habitus.instants import parse_instant
from habitus.prediction.features.named import Feature, Topic
from habitus.prediction.fitted_task import eligible_rows
from habitus.prediction.phrases import Wording
from habitus.prediction.reasons import NO_REASON, Associations, Explanation

DAY = WEEK / 7
WINDOW = {"at": END, "horizon": "7d", "reasons": 1}


def test_a_planted_action_is_the_first_reason():
    log, has_cause = with_bad_weeks()
    scores = habitus.predict(log, "churn", **WINDOW).to_pandas()
    is_affected = has_cause[scores.user]
    assert scores.score[is_affected].mean() > 0.6 > 0.15 > scores.score[~is_affected].mean()
    assert scores.reason_1[is_affected].str.startswith("complaint: 1 event").mean() > 0.9


def test_a_planted_item_is_the_first_reason():
    log, profile = with_trials()
    trials = profile.user[profile.plan == "trial"]
    log.loc[log.user.isin(trials) & ~log.user.duplicated(), "item"] = "{trial}"
    scores = habitus.predict(log, "churn", among="min(days_ago) <= 7", **WINDOW).to_pandas()
    said = scores.reason_1[scores.user.isin(trials)]
    assert (said == "1 event with the item {trial}").mean() > 0.9


def test_a_planted_column_of_the_profile_is_the_first_reason():
    log, profile = with_trials()
    scores = habitus.predict(log, "churn", profile=profile, among="min(days_ago) <= 7", **WINDOW)
    scores = scores.to_pandas().merge(profile)
    assert (scores.query("plan == 'trial'").reason_1 == "plan is trial").mean() > 0.9


def test_the_numbers_are_those_that_pandas_finds(steady, steady_scores):
    log = steady[0][steady[0].time < END].assign(age=lambda x: (END - x.time) / DAY)
    users, week = log.groupby("user"), log[log.age <= 7].groupby("user")
    before = log[log.age.between(7, 14, "right")].groupby("user")
    days = log.assign(day=log.age // 1).drop_duplicates(["user", "day"])
    visits = log.assign(visit=np.ceil(log.age * 8 / 7)).groupby(["user", "visit"]).age.min()
    gaps = visits.groupby("user").diff().groupby("user").mean()
    expected = {
        "last active # days ago; usually every # days": [users.age.min(), gaps],
        "events on # of the last 7 days; # days with events in all": [
            x.groupby("user").size() for x in (days[days.day < 7], days)
        ],
        "# events in the last 7 days; # in the 7 days before": [week.size(), before.size()],
        "spent # in the last 7 days; # in the 7 days before": [
            x.value.sum() for x in (week, before)
        ],
        "total value of # in the last 7 days; # in all": [x.value.sum() for x in (week, users)],
    }
    said = steady_scores.to_pandas().set_index("user").filter(like="reason").stack().dropna()
    for phrase, columns in expected.items():
        found = said.str.extract(f"^{phrase.replace('#', r'([\d,.]+)')}$").dropna().droplevel(1)
        assert len(found) > 10, phrase
        for quoted, column in zip(found, columns, strict=True):
            numbers = found[quoted].str.replace(",", "").astype(float)
            np.testing.assert_allclose(numbers, column.reindex(found.index).fillna(0), atol=0.501)


@pytest.mark.parametrize(("index", "link"), [(0, logit), (2, np.log)])
def test_contributions_add_up_to_the_score(steady_predictor, steady_store, index, link):
    fit = steady_predictor._fit
    features = fit.features(
        steady_predictor._definition.context(steady_store, parse_instant(END), {}), None
    )
    fitted = fit.tasks[index]
    task = fitted.task_in(features.context)
    table = features.table(task, eligible_rows(task)[:200], fitted.blocks)
    z, total = link(fitted.score(table).scores), fitted.explain(table).contributions.sum(axis=1)
    assert z.std() > 0.5
    np.testing.assert_allclose(total - total.mean(), z - z.mean(), atol=1e-4)
    assert abs(total.mean()) < 0.3  # they start from a usual user


def test_no_two_reasons_repeat_a_count(steady_scores):
    """On this log, events, active days and money all come to nothing together."""
    nothing = r"^(?:no events|events on 0|spent 0|total value of 0) (?:in|of) the last"
    said = steady_scores.to_pandas().filter(like="reason")
    assert said.apply(lambda texts: texts.str.contains(nothing)).sum(axis=1).max() == 1
    assert said.reason_1.notna().all()
    assert not said.stack().dropna().str.contains(r"[{}]|\bnan\b|\b1 \w+s\b|e[+-]\d").any()


def test_the_likeliest_leavers_are_not_said_to_be_busy(steady_scores):
    said = steady_scores.to_pandas().query("task == 'churn'").filter(like="reason")
    for texts, wrong in ((said[:100], "[4-7]"), (said[-100:], "0")):
        assert not any(re.match(f"events on {wrong}", text) for text in texts.stack().dropna())


def explained(x, contributions, count=3):
    """The last row's reasons, where the score is the first feature. Each topic has two."""
    phrases = "{subject} {n_0:number}; {n_1:number}", "{subject} is otherwise {n_1:number}"
    topics = [Topic(name, phrases[0], name, otherwise=phrases[1]) for name in "abc"]
    names = [Feature(topic, key) for topic in topics for key in ("n_0", "n_1")]
    associations = Associations.fit(x, names, x.T[:1])
    one = Explanation(topics, np.array([contributions]), x[-1:], names, np.zeros(1, int))
    return [texts[0] for texts in one.reasons(count, associations, Wording(7, ("", "")))]


RISING = np.arange(1.0, 101)[:, None]


def test_a_topic_that_says_the_same_as_a_stronger_one_is_left_out():
    assert explained(RISING * [1, 1, 2, 2, -1, -1], [2.0, 3, 1]) == [
        "b 200; 200",
        "c -100; -100",
        None,
    ]


def test_a_number_that_goes_with_high_scores_is_no_reason_for_a_low_one():
    assert explained(RISING * [1, 1, 2, 2, -1, -1], [-2.0, -3, -1], count=2) == [NO_REASON, None]


def test_a_number_that_every_user_shares_is_not_quoted():
    x = RISING * [1, 1, 0, -1, 0, 0]
    assert explained(x, [1.0, 2, 3]) == ["b is otherwise -100", "a 100; 100", None]


def test_a_user_with_no_past_has_reasons_too(steady_predictor, steady_store):
    found = steady_predictor.predict(steady_store, at=END, users=[-1], reasons=2).to_pandas()
    assert pd.notna(found.reason_1).all() and not found.reason_1.str.contains("ago").any()

"""Under the defaults, an answer is right or is refused."""

import numpy as np
import pandas as pd
import pytest
from logs import QUICK, START, matrix, shop_log

import habitus
from habitus import HabitusError
from habitus.prediction.audiences import rank_audience
from habitus.tasks import make_task, open_context

DAY = pd.Timedelta(days=1)
END = START + 120 * DAY


@pytest.fixture(scope="module")
def log():
    return shop_log()


@pytest.fixture(scope="module")
def model(log):
    return habitus.pretrain(log, until=START + 70 * DAY, **QUICK)


def without(log, first, last):
    return log[~log.time.between(START + first * DAY, START + last * DAY)]


@pytest.mark.parametrize("stray", [END + 10 * DAY, "2093-01-01", "1970-01-01"])
def test_a_stray_row_changes_no_default(log, model, stray):
    dirty = pd.concat([log, log[:1].assign(user=9999, time=pd.Timestamp(stray))])
    clean, found = (rank_audience(model, one, "churn") for one in (log, dirty))
    assert found.summary["strays"] == 1
    assert all(found.summary[k] == clean.summary[k] for k in ("at", "windows", "eligible"))
    np.testing.assert_allclose(found.table["score"], clean.table["score"], atol=0.02)
    assert model.embed(dirty).slice(0, 300).equals(model.embed(log))
    assert habitus.pretrain(dirty, **QUICK).cutoff == log.time.max().value // 1000 + 1


def test_a_model_that_was_trained_on_the_strays_too_is_still_of_use(log):
    dirty = pd.concat([log, log[:1].assign(time=END + 30 * DAY)])
    model = habitus.pretrain(dirty, until=END + 31 * DAY, **QUICK)
    assert model.embed(dirty).column_names == ["user", "embedding", "event_timestamp"]
    assert len(habitus.audience(model, dirty, "churn")) > 200


def test_a_stray_in_1970_does_not_lengthen_a_short_logs_windows(log):
    short = log[log.time < START + 36 * DAY]
    dirty = pd.concat([short, short[:1].assign(time=pd.Timestamp(0))])
    with open_context(dirty, ["adopt:item 1"], is_tested=False) as context:
        assert context.windows.summary()["horizon"] == "3d"


def test_no_prediction_is_made_in_or_just_after_a_gap(log, model):
    with pytest.raises(HabitusError, match=r"the gap of 10d from 2023-10-28.*--at 2023-10-28"):
        habitus.audience(model, log, "churn", at=END + 10 * DAY)
    with pytest.raises(HabitusError, match=r"the gap of 6(\.\d+)?d from 2023-10-2"):
        habitus.audience(model, without(log, 113.5, 119.5), "churn")


def test_a_window_that_holds_a_gap_teaches_nothing(log, model):
    broken, at = without(log, 100, 106), START + 113 * DAY
    with open_context(broken, ["churn"], is_tested=False, at=at) as context:
        assert context.train_cutoffs[0] == (START + 92 * DAY).value // 1000
    expected = rank_audience(model, broken, "churn", at=at).summary["expected_positives"]
    assert expected == pytest.approx(real_leavers(broken, at)[1], rel=0.3)
    with pytest.raises(HabitusError, match=r"cannot be tested on, because of the gap.*2023-10-0"):
        habitus.evaluate(broken, model, "churn", at=START + 98 * DAY)


def real_leavers(log, at):
    recent = log[log.time.between(at - 30 * DAY, at, "left")].user
    return set(recent), len(set(recent) - set(log[log.time.between(at, at + 7 * DAY)].user))


@pytest.mark.parametrize(
    ("sent", "options"),
    [
        ({"action": "poke"}, {"actions": ["purchase"]}),
        ({"action": "poke"}, {"passive": ["poke"]}),
        ({"source": "crm"}, {"passive": ["crm"]}),
        ({"action": "email_sent"}, {}),
        ({"action": "Push Delivered"}, {}),
        ({"source": "sms", "action": "send"}, {}),
    ],
)
def test_what_is_sent_to_users_is_not_their_activity(log, model, sent, options):
    users, weeks = np.divmod(np.arange(300 * 24), 24)
    mail = pd.DataFrame({"user": users, "time": START + 5 * DAY * weeks, "item": "item 1"})
    both = pd.concat([log, mail.assign(**{"source": "shop", "action": "purchase"} | sent)])
    eligible, leavers = real_leavers(log, at := START + 110 * DAY)
    found = rank_audience(model, both, "churn", at=at, **options)
    assert set(found.table["user"].to_pylist()) == eligible
    assert found.summary["expected_positives"] == pytest.approx(leavers, rel=0.3)
    with open_context(both, ["churn"], is_tested=False, at=at, **options) as context:
        adopters = make_task("adopt:item 1", context).label_table(context.cutoff).users
    assert set(adopters) == set(range(300)) - set(
        log[(log.item == "item 1") & (log.time < at)].user
    )


def test_the_usual_passive_names_can_be_turned_off_and_a_misspelling_is_refused(log, model):
    mail = log.assign(action="email_sent")
    with open_context(mail, ["churn"], is_tested=False, passive=[""]) as context:
        assert len(make_task("churn", context).label_table(context.cutoff)) > 100
    for option in ("actions", "passive"):
        with pytest.raises(HabitusError, match=r"no action 'purchse'.*'purchase'"):
            habitus.audience(model, log, "churn", **{option: ["purchse"]})


@pytest.mark.parametrize("options", [{}, {"category": "aisle 1"}])
def test_a_category_is_not_taken_for_a_new_item(log, model, options):
    with pytest.raises(HabitusError, match="'aisle 1' is a category"):
        habitus.audience(model, log, "adopt:Aisle 1", **options)


def test_a_list_of_users_who_are_all_strangers_is_refused(log, model):
    with pytest.raises(HabitusError, match="None of the wanted users, such as 'u0'"):
        model.embed(log, users=[f"u{n}" for n in range(20)])
    assert np.isfinite(matrix(model.embed(log, users=["new"]))).all()


def test_ids_that_lost_their_leading_zeros_are_refused(log, model, tmp_path):
    store = habitus.ingest(log.assign(user=log.user.map("{:03}".format)), tmp_path / "store")
    table = pd.DataFrame({"user": range(300), "label": [0, 1] * 150})
    for call in (
        lambda: model.embed(store, users=table),
        lambda: habitus.evaluate(store, tasks=[table], at="end"),
        lambda: habitus.audience(model, store, "churn", profile=table),
        lambda: habitus.forget(store, table),
    ):
        with pytest.raises(HabitusError, match="leading zeros"):
            call()


def test_one_app_in_a_few_users_events_is_still_their_item(log, model, tmp_path):
    few = log[(log.user < 3) & (log.item == "item 1")]
    renamed = few.rename(columns={"item": "app_name"})
    assert len(few) > 5 and model.embed(renamed).equals(model.embed(few))
    with pytest.raises(HabitusError, match="--column item=app_name"):
        model.embed(habitus.ingest(renamed, tmp_path))


def test_too_few_labels_get_no_ordinary_verdict(log, model):
    labels = pd.DataFrame({"user": range(19), "label": [0, 1] * 9 + [0]})
    evaluation = habitus.evaluate(log, model, [labels], at="end")
    assert evaluation.results["tasks"][0]["verdicts"][0]["verdict"] == "too little data"
    assert "Too little data" in evaluation.html


def test_a_head_that_loses_to_the_last_label_has_no_gain(log):
    rng = np.random.default_rng(0)
    trait = rng.integers(2, size=300)
    cutoffs = [START + days * DAY for days in (30, 50, 70, 90)]
    labels = pd.concat(
        pd.DataFrame({"user": range(300), "at": at, "label": trait ^ (rng.random(300) < 0.03)})
        for at in cutoffs
    )
    # Vectors that know a little of the trait, where the counts know nothing.
    labels = labels[labels["at"] > cutoffs[1]]
    vectors = pd.concat(
        pd.DataFrame({"user": range(300), "at": at, "x": trait + rng.normal(0, 0.5, 300)})
        for at in cutoffs
    )
    earlier = pd.DataFrame({"user": range(300), "at": cutoffs[0], "label": trait})
    quiet = log[:3000].assign(user=np.arange(3000) % 300, time=np.resize([START, END], 3000))
    found = habitus.evaluate(
        quiet, tasks=[pd.concat([earlier, labels])], embeddings=vectors, horizon="14d", seeds=1
    ).results["tasks"][0]
    assert found["sets"]["rule"]["estimate"]["value"] > 0.9
    assert found["sets"]["all"]["gain"]["low"] > 0
    assert found["verdicts"][0]["verdict"] == "behind the simple rule"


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

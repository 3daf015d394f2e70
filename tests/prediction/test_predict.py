"""The scores are what they claim to be, on a simulated log whose truth is known."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from logs import START
from planted import END, WEEK
from sklearn.metrics import roc_auc_score

import habitus
from habitus import HabitusError
from habitus.outputs import read_metadata
from habitus.prediction import scoring


@pytest.fixture(scope="module")
def outcomes(steady, steady_scores):
    """For each task, its scores beside the truth and what then happened."""
    log, truth = steady
    week = log[log.time.between(END, END + WEEK, "left")].groupby("user").value
    real = pd.DataFrame({"events": week.size(), "spend": week.sum()})
    real = real.reindex(truth.index, fill_value=0).assign(churn=lambda x: x.events == 0)
    tasks = steady_scores.to_pandas().set_index("user").groupby("task")
    return {task: scores.join(truth).assign(real=real[task]) for task, scores in tasks}


def test_the_table_has_each_tasks_users_highest_first(steady, steady_scores, outcomes):
    assert steady_scores.column_names[:6] == ["task", "user", "score", "low", "high", "reason_1"]
    assert steady_scores["task"].unique().to_pylist() == ["churn", "events", "spend"]
    assert all(scores.score.is_monotonic_decreasing for scores in outcomes.values())
    log = steady[0]
    length = pd.Timedelta(read_metadata(steady_scores)["windows"]["recent"].upper())
    recent = log[log.time.between(END - length, END, "left")]
    assert sorted(outcomes["churn"].index) == sorted(set(recent.user))
    assert outcomes["churn"].low.isna().all()


def test_probabilities_are_calibrated(outcomes):
    churn = outcomes["churn"].assign(true=lambda x: np.exp(-x.rate))
    tenths = churn.groupby(pd.qcut(churn.score, 10))[["score", "true"]].mean()
    # The level comes from one week of these users, and so has a standard error of 0.013.
    assert (tenths.score - tenths.true).abs().mean() < 0.045
    assert roc_auc_score(churn.real, churn.score) > roc_auc_score(churn.real, churn.true) - 0.05


def test_totals_are_believable_and_the_largest_spenders_stand_out(outcomes):
    events, spend = outcomes["events"], outcomes["spend"]
    assert events.score.sum() == pytest.approx(events.rate.sum(), rel=0.1)
    assert spend.score.sum() == pytest.approx(spend.spend.sum(), rel=0.15)
    assert set(spend.index[:3]) == {0, 1, 2}
    assert spend.score[:3].mean() == pytest.approx(spend.spend[:3].mean(), rel=0.3)
    assert spend.score[3:].sum() == pytest.approx(spend.spend[3:].sum(), rel=0.15)


@pytest.mark.parametrize("task", ["events", "spend"])
def test_the_interval_holds_about_four_outcomes_in_five(outcomes, task):
    scores = outcomes[task]
    is_inside = scores.real.between(scores.low, scores.high)
    assert 0.77 < is_inside.mean() < 0.95 and is_inside[:300].mean() > 0.7
    assert scores.low.min() >= 0 and scores.score.between(scores.low, scores.high).all()


def test_listed_users_are_scored_in_order_whoever_else_is(
    steady_predictor, steady_store, steady_scores, monkeypatch
):
    monkeypatch.setattr(scoring, "ROWS_AT_ONCE", 7)
    users = [*range(30, 0, -1), 5, -1]
    found = steady_predictor.predict(steady_store, at=END, users=users, reasons=5).to_pandas()
    assert found.user.tolist() == users * 3 and np.isfinite(found.score).all()
    found, every = (x.set_index(["task", "user"]) for x in (found, steady_scores.to_pandas()))
    assert found.eligible.tolist() == found.index.isin(every.index).tolist()
    found = found[found.pop("eligible")]
    pd.testing.assert_frame_equal(found, every.loc[found.index], rtol=1e-5)


def test_each_row_is_scored_at_its_own_cutoff(steady_predictor, steady_store):
    cutoffs = [END + day * WEEK / 7 for day in range(14, -1, -1)]
    rows = pd.DataFrame({"user": 7, "at": cutoffs})
    found = steady_predictor.predict(steady_store, users=rows).to_pandas()
    assert found["at"].dt.tz_localize(None).tolist() == cutoffs * 3
    for row in (0, 9):
        alone = steady_predictor.predict(steady_store, at=cutoffs[row], users=[7])
        np.testing.assert_allclose(found.score[row :: len(rows)], alone["score"], rtol=1e-5)


def test_a_rows_cutoff_long_after_the_log_is_pointed_out(steady_predictor, steady_store, capsys):
    rows = pd.DataFrame({"user": 7, "at": [END, END + 9 * WEEK]})
    steady_predictor.predict(steady_store, users=rows)
    assert "At the latest cutoffs everyone looks lapsed" in capsys.readouterr().err


def test_the_next_run_replaces_the_scores(steady_predictor, steady_store, tmp_path):
    file = tmp_path / "scores.parquet"
    for users in ([1], [2, 3]):
        scores = habitus.predict(steady_store, predictor=steady_predictor, users=users, output=file)
        assert pq.read_table(file).equals(scores) and len(scores) == 3 * len(users)


def test_a_given_model_lends_its_vectors_unless_it_saw_the_labels(shop, shop_model, capsys):
    def uses_model(days):
        at = START + pd.Timedelta(days=days)
        predictor = habitus.Predictor(["events", "spend"], model=shop_model, horizon="7d")
        return predictor.fit(shop, at=at).summary()["model"] == shop_model.id

    assert uses_model(90) and not uses_model(72)
    assert capsys.readouterr().err.count("vectors are not used") == 1


def test_shuffled_labels_score_a_half(steady, steady_store):
    rate, rng = steady[1].rate, np.random.default_rng(0)

    def auc(labels):
        table = pd.DataFrame({"user": rate.index, "label": labels})
        scores = habitus.predict(steady_store, table[:500], at=END, users=table.user[500:].tolist())
        return roc_auc_score(table.label[500:], scores["score"])

    assert auc(rate > 1) > 0.9
    assert auc(rng.permutation(rate > 1)) == pytest.approx(0.5, abs=0.05)


def test_it_does_not_score_a_past_that_it_has_learned_from(steady_predictor, steady_store):
    with pytest.raises(HabitusError, match="has seen what follows the cutoff"):
        steady_predictor.predict(steady_store, at=END - WEEK)
    assert len(steady_predictor.predict(steady_store, at=END - WEEK, allow_later_model=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name at least one task"),
        ({"tasks": ["events", "events"]}, "named twice"),
        ({"tasks": "churn", "reasons": -1}, "--reasons is from 0"),
        ({"tasks": "churn", "predictor": "folder"}, "leave out --task"),
        ({"actions": ["buy"], "predictor": "folder"}, r"leave out --action\."),
        ({"tasks": "churn", "allow_later_model": True}, "for a saved --predictor"),
        ({"tasks": "churn", "output": "scores.csv"}, "The output is Parquet"),
    ],
)
def test_a_mistake_is_explained(steady_store, options, message):
    with pytest.raises(HabitusError, match=message):
        habitus.predict(steady_store, **options)

"""A task of one's own is one class, and then works wherever tasks are taken."""

import inspect
import textwrap

import numpy as np
import pandas as pd
import pytest
from logs import QUICK, START, shop_log
from sklearn.metrics import roc_auc_score

import habitus
from habitus import HabitusError, tasks
from habitus.prediction.audiences import rank_audience
from habitus.tasks import TaskType, UserTask, register_task

WEEK = pd.Timedelta(days=7)
AT = START + 14 * WEEK
WINDOW = {"at": AT, "horizon": "7d"}
LOG = shop_log()
EVENTS = LOG[LOG.time.between(AT, AT + WEEK, "left")].groupby("user").size()
EVENTS = EVENTS.reindex(range(300), fill_value=0)


@pytest.fixture(scope="module")
def model():
    return habitus.pretrain(LOG, until=AT - WEEK, **QUICK)


@pytest.fixture(autouse=True)
def busy(monkeypatch):
    """Runs the example in `UserTask`'s docstring, as a file of its own."""
    monkeypatch.setattr(tasks, "_TASKS", dict(tasks._TASKS))
    lines = inspect.getdoc(UserTask).splitlines()
    exec(textwrap.dedent("\n".join(line for line in lines if line.startswith("    "))), {})


def test_evaluate_tests_the_scores_that_audience_gives(model):
    evaluation = habitus.evaluate(LOG, model, "busy:3", seeds=1, **WINDOW)
    assert "events in the next 7d?" in evaluation.html
    tested = evaluation.predictions.to_pandas().query("features == 'audience'").set_index("user")
    assert tested.label.to_dict() == (EVENTS >= 3).to_dict()

    ranked = rank_audience(model, LOG[LOG.time < AT], "busy:3", **WINDOW)
    assert ranked.summary["scored_by"] == "head"  # the model's forecast is of another question
    scores = ranked.table.to_pandas().set_index("user").score[tested.index]
    np.testing.assert_allclose(scores, tested.score, atol=1e-6)
    assert roc_auc_score(tested.label, scores) > 0.75


def test_a_model_can_be_tuned_on_it(model):
    tuned = habitus.finetune(model, LOG, "busy:3", epochs=1, **WINDOW)
    assert tuned.training["finetuning"]["task"] == "busy:3"
    assert not tuned.embed(LOG).equals(model.embed(LOG))


def test_it_declares_its_type_its_metrics_and_who_is_eligible(model):
    @register_task
    class Orders(UserTask):
        form, question = "orders", "How many orders will each regular make?"
        task_type, metrics = TaskType.REGRESSION, ("mae",)

        def is_eligible(self, history):
            return history.lengths >= 20

        def outcome(self, future):
            return future.lengths

    evaluation = habitus.evaluate(LOG, tasks="orders", seeds=1, **WINDOW)
    tested = evaluation.predictions.to_pandas().query("features == 'counts'").set_index("user")
    earlier = LOG[LOG.time < AT].groupby("user").size()
    assert tested.label.to_dict() == EVENTS[earlier >= 20].to_dict()
    assert evaluation.results["tasks"][0]["metric"] == "r2"
    assert "<th>MAE</th>" in evaluation.html and "<th>RMSE</th>" not in evaluation.html
    assert habitus.finetune(model, LOG, "orders", epochs=1, **WINDOW).cutoff > model.cutoff
    with pytest.raises(HabitusError, match=r"yes-or-no.*not for orders"):
        habitus.audience(model, LOG, "orders", **WINDOW)


def test_it_is_listed_when_a_task_is_mistyped():
    with pytest.raises(HabitusError, match=r"no task 'busy'.*churn.* and busy:COUNT"):
        habitus.evaluate(LOG, tasks="busy")

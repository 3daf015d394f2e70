"""The loop: what it trains on, and when it stops."""

import numpy as np
import pandas as pd
import pytest
from logs import QUICK, matrix

import habitus
import habitus.model.vectors
from habitus import HabitusError
from habitus.training.step import TrainingStep
from habitus.training.trainer import Trainer


def test_early_stopping_keeps_the_best_weights(store):
    settings = {"cuts": 8, "batch_size": 32, "learning_rate": 0.01, "patience": 2}
    stopped = habitus.pretrain(store, epochs=100, **settings)
    facts = stopped.training
    assert facts["stopped_by"] == "patience"
    assert facts["epochs"] == facts["best_epoch"] + 2
    assert facts["validation_loss"] == min(sum(c["validation"].values()) for c in facts["checks"])
    shorter = habitus.pretrain(store, epochs=int(facts["best_epoch"]), **settings)
    assert stopped.embed(store).equals(shorter.embed(store))


@pytest.mark.parametrize("method", ["forecast", "cm-ptm"])
def test_validation_users_are_never_trained_on(store, monkeypatch, method):
    seen = {True: set(), False: set()}

    def spy(run, training):
        def spied(self, loaded, *schedule):
            if seen[True] or training:
                seen[training].update(loaded.plan.users)
            return run(self, loaded, *schedule)

        return spied

    monkeypatch.setattr(TrainingStep, "train", spy(TrainingStep.train, True))
    monkeypatch.setattr(TrainingStep, "evaluate", spy(TrainingStep.evaluate, False))
    habitus.pretrain(store, method, epochs=2, cuts=12)
    assert (len(seen[True]), len(seen[False])) == (54, 6)
    assert not seen[True] & seen[False]


def test_a_loss_that_is_not_finite_stops_the_run(store, tmp_path):
    with pytest.raises(HabitusError, match="lower learning_rate"):
        habitus.pretrain(store, output=tmp_path / "m", learning_rate=1e30, **QUICK)
    assert not list(tmp_path.iterdir())


def test_one_user_with_a_million_events():
    user = np.append(np.zeros(1_000_000, int), np.arange(1, 41).repeat(3))
    rows = np.arange(len(user))
    log = pd.DataFrame({"user": user, "time": 1_700_000_000 + rows, "item": rows % 7})
    assert np.isfinite(matrix(habitus.pretrain(log, **QUICK).embed(log))).all()


def scripted_run(store, monkeypatch, validations):
    """Each step's learning rate, and the summary, if the epochs have these validation losses."""
    rates, train, losses = [], TrainingStep.train, iter(validations)

    def spy(self, loaded, number, rate):
        rates.append(rate)
        return train(self, loaded, number, rate)

    monkeypatch.setattr(TrainingStep, "train", spy)
    monkeypatch.setattr(Trainer, "_validate", lambda self: next(losses))
    settings = {"dim": 8, "cuts": 1, "batch_size": 6, "learning_rate": 0.01}
    return rates, habitus.pretrain(store, "cm-ptm", epochs=len(validations), **settings).training


def test_the_rate_warms_up_and_halves_at_every_second_setback(store, monkeypatch):
    rates, _ = scripted_run(store, monkeypatch, [{"loss": x} for x in (3, 4, 2, 4, 1)])
    warming = [0.01 * step / 20 for step in range(1, 21)]
    assert rates == pytest.approx(warming + [0.01] * 16 + [0.005] * 9)


def test_a_stage_with_other_terms_is_not_compared_with_the_one_before(store, monkeypatch):
    _, summary = scripted_run(store, monkeypatch, [{"a": 1}, {"a": 1, "b": 5}, {"a": 2, "b": 5}])
    assert (summary["best_epoch"], summary["validation_loss"]) == (2, 6)


def test_fewer_examples_than_an_epoch_stop_within_it(store):
    model = habitus.pretrain(store, "mafn", dim=8, examples=80, batch_size=8, cuts=4)
    assert model.training["examples"] == 80 and model.training["epochs"] < 0.5
    assert model.summary()["codebook_entries_in_use"] > 0  # its second stage came in time


def test_more_examples_than_an_epoch_are_not_rounded_to_epochs(store):
    model = habitus.pretrain(store, "lstm", dim=4, examples=70, batch_size=1, cuts=1)
    assert model.training["examples"] == 70 and 1 < model.training["epochs"] < 2

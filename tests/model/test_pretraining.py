"""What `pretrain` makes of its arguments."""

import pytest
from logs import QUICK

import habitus
from habitus.history.sampler import Sampler


def test_keywords_override_the_config_and_the_config_overrides_the_preset(store):
    config = {"seed": 1, "epochs": 3, "dim": 8, "heads": 4, "minutes": 5}
    found = habitus.pretrain(
        store, "cm-ptm", preset="paper", config=config, seed=2, epochs=1, heads=1, cuts=1
    ).config
    assert (found.seed, found.epochs, found.heads) == (2, 1, 1)
    assert (found.dim, found.minutes) == (8, 5)
    assert found.batch_size == 512


def test_options_for_reading_are_not_taken_for_settings(log):
    renamed = log.rename(columns={"user": "who"})
    model = habitus.pretrain(renamed, columns={"user": "who"}, **QUICK)
    assert model.training["users"] == log.user.nunique()
    with pytest.raises(habitus.HabitusError, match="no setting 'colums'"):
        habitus.pretrain(log, colums={"user": "who"})


def test_the_vocabulary_does_not_count_the_validation_users_events(store, log, monkeypatch):
    events, choose = [], Sampler.held_out

    def held_out(sampler, *arguments):
        chosen = choose(sampler, *arguments)
        events.append(sampler.history[chosen].lengths.sum())
        return chosen

    monkeypatch.setattr(Sampler, "held_out", held_out)
    model = habitus.pretrain(store, **QUICK)
    assert 0 < events[0] == len(log) - model.vocabulary.events("source").sum()

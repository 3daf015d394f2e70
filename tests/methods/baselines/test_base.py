"""The settings that the baselines share."""

import numpy as np
import pytest
import torch
from logs import QUICK, matrix
from naive_baselines import build, calls

import habitus
from habitus import HabitusError


@pytest.mark.parametrize(
    ("name", "settings", "behaviours"),
    [
        ("bert4rec", {"behaviours": "source"}, ["centre", "games", "shop"]),
        ("coles", {"behaviours": "action"}, ["click", "launch", "install"]),
        ("clue", {"behaviours": "action", "actions": "install,click"}, ["install", "click"]),
    ],
)
def test_a_copy_for_each_behaviour_sees_that_one_alone(store, log, name, settings, behaviours):
    unshared = {"activity": False, "popular_items": 0}
    model = habitus.pretrain(store, name, dim=8, **unshared, **settings, **QUICK)
    assert sorted(model.config.behaviour_names(model.vocabulary)) == sorted(behaviours)
    users, full = list(range(60)), matrix(model.embed(store))
    for k, behaviour in enumerate(model.config.behaviour_names(model.vocabulary)):
        own = log[log[settings["behaviours"]] == behaviour]
        at = log.time.max() + np.timedelta64(1, "us")
        alone = matrix(model.embed(own, at=at, users=users))
        is_same = (
            np.isclose(alone, full, atol=1e-5).reshape(60, len(behaviours), 8).all(axis=(0, 2))
        )
        assert is_same.tolist() == [index == k for index in range(len(behaviours))]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("lstm", {"actions": "click"}, "needs behaviours=action"),
        ("lstm", {"behaviours": "action", "actions": "buy"}, "'buy', which is no action"),
        ("mbssl", {"target": "buy"}, "'buy', which is no behaviour"),
        ("coles", {"least_events": 10_000}, "No user has 10,000 events"),
        ("coles", {"shortest": 300}, "more than longest"),
    ],
)
def test_impossible_settings_are_named(store, name, settings, message):
    with pytest.raises(HabitusError, match=message):
        habitus.pretrain(store, name, **settings)


def test_the_approximations_say_so():
    said = {method["name"] for method in habitus.list_methods() if method["approximates"]}
    assert said == {"ccl", "idicl", "mfn"}


def test_the_loss_is_the_sum_over_the_copies(store):
    method, batch = build(store, "lstm", behaviours="source", length=12)
    each = [model.losses(batch.sequence(k), 0)["next"] for k, model in enumerate(method.models)]
    assert len(each) == 3
    torch.testing.assert_close(method.losses(batch)["next"], sum(each))


@pytest.mark.parametrize("is_training", [True, False])
def test_training_shuffles_only_the_events_of_one_time(store, is_training):
    method, batch = build(store, "lstm")
    seen = calls(method.models[0].tokens)
    method.train(is_training).losses(batch)
    given, read = (
        torch.stack([batch.segment_ids, batch.ages, events.codes["item"]], dim=1).tolist()
        for events in (batch, seen[0][0][0])
    )
    assert sorted(given) == sorted(read)
    assert (given != read) == is_training

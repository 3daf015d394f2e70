"""The variants of MAFN's Table 4: each changes what it should, and nothing else."""

from dataclasses import replace

import naive_mafn as naive
import numpy as np
import pandas as pd
import pytest
import torch
from logs import gradients, matrix
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import habitus
from habitus.history.usage_view import CHANGES, LAUNCHES, RETENTION

ALL = ["ae", "dist", "re", "sem", "user"]


@pytest.mark.parametrize(
    ("settings", "terms", "width"),
    [
        ({"interests": "short"}, ["dist"], 16),
        ({"interests": "long"}, ["ae", "re", "sem"], 16),
        ({"fusion": "quantised"}, ALL, 16),
        ({"fusion": "concat"}, ALL, 32),
        ({"fusion": "attention"}, ALL, 16),
        ({"fusion": "gate"}, ALL, 16),
        *(
            ({"masked": task}, [f"masked {t}" if t == task else t for t in ALL], 16)
            for task in ALL[1:]
        ),
    ],
)
def test_each_variant_agrees_with_its_equations(build, settings, terms, width, monkeypatch):
    model, batch = build(**settings)
    assert list(naive.assert_agrees(model, batch, monkeypatch, **settings)) == terms
    assert model.embed(batch).shape == (len(batch), width) == (len(batch), model.width)
    with torch.autocast("cpu", torch.bfloat16):
        found = gradients(model, sum(model.train().losses(batch).values()))
    assert all(found[name].any() for name in found if name.startswith("fusion.score"))


@pytest.mark.parametrize(
    ("interests", "read"),
    [
        ("both", {LAUNCHES, CHANGES, RETENTION}),
        ("short", {LAUNCHES}),
        ("long", {CHANGES, RETENTION}),
    ],
)
def test_a_removed_module_takes_its_inputs_with_it(build, interests, read):
    model, batch = build(interests=interests)
    items, vectors = batch.codes["item"], model.embed(batch)
    for sequence in (LAUNCHES, CHANGES, RETENTION):
        is_changed = (batch.segment_ids % batch.sequences == sequence) & (items > 0)
        other = torch.where(is_changed, items % 40 + 1, items)
        changed = model.embed(replace(batch, codes=batch.codes | {"item": other}))
        assert torch.equal(changed, vectors) != (sequence in read)


def test_quantised_vectors_are_sums_of_two_entries(build):
    for fusion in ("quantised", "codebook"):
        model, batch = build(fusion=fusion)
        entries = model.fusion.codebook.entries
        sums = (entries[:, None] + entries).flatten(0, 1)
        distances = (model.embed(batch)[:, None] - sums).norm(dim=2).amin(1)
        assert ((distances < 1e-4) == (fusion == "quantised")).all()


@pytest.mark.parametrize(
    ("task", "short", "long"), [("dist", 1, 0), ("re", 0, 1), ("sem", 0, 1), ("user", 1, 1)]
)
def test_15_percent_of_the_tasks_own_events_are_masked(build, task, short, long):
    model, batch = build(masked=task)
    draws = [model.interests(batch, torch.zeros(len(batch), 16), {task}) for _ in range(10)]
    for module, is_on in {"short": short, "long": long}.items():
        fraction = torch.cat([found[module].is_masked for found in draws]).float().mean()
        assert fraction == pytest.approx(0.15 * is_on, abs=0.02)


@pytest.mark.parametrize(("task", "module"), [("dist", "short"), ("re", "long")])
def test_a_masked_app_is_hidden_from_the_encoder(build, task, module):
    model, batch = build(masked=task, short_length=1, long_length=1)
    r = torch.zeros(len(batch), 16)
    found = []
    for _ in range(2):
        torch.manual_seed(0)
        found.append(model.interests(batch, r, {task})[module])
        batch.codes["item"] = batch.codes["item"] % 50 + 1
    is_same = (found[0].states == found[1].states).all(1)
    assert is_same.any() and torch.equal(is_same, found[0].is_masked)


def test_each_module_carries_its_own_planted_interest():
    """In a simulated log, some players launch one game this week; others installed one long ago."""
    users, rng = 800, np.random.default_rng(0)
    events = habitus.simulate(users, days=70, games=60).events.to_pandas()
    end = events.time.max()
    has = {"recent": rng.random(users) < 0.5, "lasting": rng.random(users) < 0.5}

    def plant(interest, action, games, days_ago):
        who = (1 + np.flatnonzero(has[interest])).repeat(len(games))
        time = end - pd.to_timedelta(rng.uniform(*days_ago, len(who)), "D")
        item = np.tile(games, len(who) // len(games))
        return pd.DataFrame({"user": who, "time": time, "item": item}).assign(
            source="gameapps", action=action
        )

    log = pd.concat([
        events,
        plant("recent", "launch", ["chess"] * 6, (0, 7)),
        plant("lasting", "install", ["farm", "garden"], (50, 70)),
    ])  # fmt: skip

    def aucs(interests):
        model = habitus.pretrain(log, "mafn", interests=interests, epochs=2, cuts=4)
        vectors, head = matrix(model.embed(log)), LogisticRegression(max_iter=1000)
        return [cross_val_score(head, vectors, y, scoring="roc_auc").mean() for y in has.values()]

    both, short, long = map(aucs, ("both", "short", "long"))
    assert min(*both, short[0], long[1]) > 0.9
    assert max(short[1], long[0]) < 0.6

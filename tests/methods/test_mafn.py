import itertools
from types import SimpleNamespace

import naive_mafn as naive
import numpy as np
import pandas as pd
import pytest
import torch
from logs import QUICK, gradients, matrix, open_history, training_batch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import habitus
from habitus.methods.mafn.codebook import Codebook
from habitus.methods.mafn.config import MAFNConfig
from habitus.methods.mafn.model import MAFN
from habitus.nn.losses.items import ItemCounts, ItemScorer
from habitus.nn.transformer import Dropout

ALL = ["ae", "dist", "re", "sem", "user"]


@pytest.fixture(scope="module")
def usage(log, tmp_path_factory):
    store = log.assign(action=log.action.mask(log.index % 4 == 0, "uninstall"))
    return habitus.ingest(store, tmp_path_factory.mktemp("usage"))


def build(store, **settings):
    torch.manual_seed(0)
    history, vocabulary, _ = open_history(store)
    config = MAFNConfig(**{"dim": 16, "dropout": 0, "codebook_size": 6} | settings)
    model = MAFN(config.fitted(history, vocabulary), vocabulary)
    batch = training_batch(store, model.view)
    model.before_step(epochs=1, examples=0, time_fraction=0)
    model.losses(batch)  # fills the codebook
    return model.eval(), batch


@pytest.mark.parametrize("settings", [{}, {"fusion": "quantised", "log_counts": True}])
def test_each_loss_and_the_vector_agree_with_the_equations(usage, settings, monkeypatch):
    model, batch = build(usage, **settings)
    with torch.no_grad():
        for weight in (model.fusion.f, model.fusion.f_bias, model.user_form, model.retention_bias):
            weight += 0.2 * torch.randn_like(weight)
    drawn, draw = [], model.untouched
    monkeypatch.setattr(model, "untouched", lambda *given: drawn.append(draw(*given)) or drawn[0])
    fast = model.losses(batch)
    slow, vectors = naive.run(model, batch, drawn[0])
    assert list(fast) == ALL
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(model.embed(batch), vectors)
    fast, slow = (gradients(model, sum(losses.values())) for losses in (fast, slow))
    torch.testing.assert_close(fast, slow, atol=1e-4, rtol=1e-3)


def test_the_sampled_losses_estimate_the_exact_ones(usage):
    model, _ = build(usage)
    vocabulary = open_history(usage)[1]
    contexts = 2 * torch.randn(30, 16)
    own = ItemCounts.of(torch.randint(30, (80,)), torch.randint(1, 40, (80,)))

    def losses(scorer):
        entropy = scorer.cross_entropy(model.embedding, contexts, own)
        return torch.stack(
            [entropy, scorer.binary_cross_entropy(model.embedding, contexts, own, 2)]
        )

    exact, sampled = (ItemScorer(vocabulary, negatives, bias=True) for negatives in ("all", 20))
    estimates = torch.stack([losses(sampled) for _ in range(300)])
    assert (estimates.std(0) > 0).all()
    torch.testing.assert_close(estimates.mean(0), losses(exact), atol=0, rtol=0.02)


@pytest.mark.parametrize(
    ("settings", "terms", "width"),
    [
        ({"interests": "short"}, ["dist"], 16),
        ({"interests": "long"}, ["ae", "re", "sem"], 16),
        ({"fusion": "concat"}, ALL, 32),
        ({"fusion": "attention"}, ALL, 16),
        ({"fusion": "gate"}, ALL, 16),
        *(
            ({"masked": task}, [f"masked {t}" if t == task else t for t in ALL], 16)
            for task in ALL[1:]
        ),
    ],
)
def test_the_variants_of_table_4(usage, settings, terms, width):
    model, batch = build(usage, **settings)
    losses = model.losses(batch)
    assert list(losses) == terms
    assert all(0 < loss < 20 for loss in losses.values())
    assert model.embed(batch).shape == (len(batch), width) == (len(batch), model.width)
    with torch.autocast("cpu", torch.bfloat16):
        found = gradients(model, sum(model.train().losses(batch).values()))
    assert all(found[name].any() for name in found if name.startswith("fusion.score"))


@pytest.mark.parametrize(("task", "module"), [("dist", "short"), ("re", "long")])
def test_a_masked_app_is_hidden_from_the_encoder(usage, task, module):
    model, batch = build(usage, masked=task, short_length=1, long_length=1)
    r = torch.zeros(len(batch), 16)
    found = []
    for _ in range(2):
        torch.manual_seed(0)
        found.append(model.interests(batch, r, {task})[module])
        batch.codes["item"] = batch.codes["item"] % 50 + 1
    is_same = (found[0].states == found[1].states).all(1)
    assert is_same.any() and torch.equal(is_same, found[0].is_masked)


@pytest.mark.parametrize("share", [0.1, 0.7])
def test_dropout_drops_its_share_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropped = Dropout(share)(torch.ones(50_001, 3))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([share] * 3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_the_codebook_finds_clusters_and_follows_them():
    torch.manual_seed(0)
    book, centres = Codebook(12, 2), torch.tensor([[0.0, 0], [9, 0], [0, 9], [9, 9]])
    for shift in (0, 100):
        for _ in range(400):
            book.update(shift + centres.repeat(8, 1) + 0.1 * torch.randn(32, 2))
        assert book.in_use >= 4
        assert (book(shift + centres) - shift - centres).abs().max() < 0.5


def test_the_second_stage_adds_the_user_loss_and_the_codebook(usage, capsys):
    model = habitus.pretrain(usage, "mafn", **QUICK, first_stage_epochs=1.5)
    first, second = model.training["checks"]
    assert (list(first["validation"]), first["codebook_entries_in_use"]) == (ALL[:4], 0)
    assert list(second["validation"]) == ALL
    assert model.training["best_epoch"] == 2
    assert f"codebook entries in use {second['codebook_entries_in_use']}" in capsys.readouterr().err
    assert second["codebook_entries_in_use"] > 16


def test_a_run_that_ends_by_time_within_an_epoch_has_a_second_stage(usage, monkeypatch):
    clock = SimpleNamespace(perf_counter=itertools.count(step=5).__next__)
    monkeypatch.setattr("habitus.training.trainer.time", clock)
    model = habitus.pretrain(usage, "mafn", minutes=1, batch_size=8)
    assert model.training["epochs"] < 0.5
    assert model.summary()["codebook_entries_in_use"] > 0


def test_without_uninstalls_the_semantic_loss_is_off(store):
    assert "sem" not in habitus.pretrain(store, "mafn", **QUICK).training["checks"][0]["validation"]


def test_the_paper_preset(usage):
    model = habitus.pretrain(usage, "mafn", preset="paper", epochs=1, cuts=1)
    view, config = model.method.view, model.config
    assert (view.launch_days, view.change_days, view.launch_length, view.change_length) == (
        14,
        90,
        512,
        512,
    )
    assert (config.batch_size, config.learning_rate, model.method.width) == (256, 0.01, 64)


def test_100_000_items():
    rows = np.arange(100_000)
    log = pd.DataFrame({"user": rows % 300, "time": 1_700_000_000 + rows, "item": rows})
    model = habitus.pretrain(log, "mafn", epochs=1, cuts=1)
    assert np.isfinite(matrix(model.embed(log))).all()
    assert all(scorer.chance.sum() < 600 for scorer in model.method.scorer.values())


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

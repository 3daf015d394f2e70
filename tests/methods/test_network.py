"""What CM-PTM, MAFN and the baselines share: topics, ages, activity counts and the window loss."""

import numpy as np
import pandas as pd
import pytest
import torch
from logs import CUTOFF, QUICK, START, matrix, open_history, shop_log
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

import habitus
from habitus.methods.network import WITHOUT_DEPARTURES

UNTRAINED = {"examples": 1, "learning_rate": 1e-12}


@pytest.fixture(scope="module")
def tastes(tmp_path_factory):
    """Odd and even users draw on different items."""
    rng, user = np.random.default_rng(0), np.repeat(np.arange(600), 12)
    item = 2 * rng.integers(150, size=len(user)) + user % 2
    log = pd.DataFrame(
        {"user": user, "time": START + pd.to_timedelta(item % 19, "D"), "item": item}
    )
    return habitus.ingest(log, tmp_path_factory.mktemp("tastes"))


@pytest.mark.parametrize("name", ["cm-ptm", "mafn", "idicl"])
def test_taste_is_in_the_vector_before_any_training(tastes, name):
    def accuracy(**settings):
        model = habitus.pretrain(tastes, name, dim=8, **UNTRAINED, **settings)
        vectors, head = matrix(model.embed(tastes)), LinearDiscriminantAnalysis()
        return cross_val_score(head, vectors, np.arange(600) % 2).mean()

    assert accuracy() > 0.95 and accuracy(topics=0) < 0.8


def item_table(model):
    return model.method.embedding.fields.of_field("item")


def test_topics_move_at_their_own_rate(store):
    start, held, free = (
        item_table(habitus.pretrain(store, "cm-ptm", dim=8, **settings))
        for settings in (UNTRAINED, QUICK | {"topic_rate": 0}, QUICK | {"topic_rate": 1})
    )
    torch.testing.assert_close(held[:, :6], start[:, :6])
    assert (free - start)[:, :6].abs().max() > 1e-3 and (held - start)[:, 6:].abs().max() > 1e-3


def test_what_held_out_users_did_is_not_in_the_topics(log, store):
    model = habitus.pretrain(store, "cm-ptm", dim=8, until=CUTOFF, **UNTRAINED)
    history, _, event_index = open_history(store)
    sampler = model.config.sampler(history[history.lengths > 0], event_index)
    rows = sampler.history.starts[sampler.held_out(0.1, seed=0)]
    is_held_out = log.user.isin(store.users["user"].take(store.users_of(rows)).to_pylist())
    assert is_held_out.any()
    changed = pd.concat([log, log[is_held_out].assign(item="1", category="genre 1")])
    again = habitus.pretrain(changed, "cm-ptm", dim=8, until=CUTOFF, **UNTRAINED)
    torch.testing.assert_close(item_table(again), item_table(model))


def test_a_new_item_joins_the_topics_of_its_users(tastes):
    model = habitus.pretrain(tastes, "cm-ptm", dim=4, topics=2, **UNTRAINED)
    user = np.arange(0, 600, 2)
    new = pd.DataFrame({"user": user, "time": START + pd.Timedelta(days=19), "item": "new"})
    events = pd.DataFrame({
        "user": np.repeat(tastes.users["user"].to_numpy(), np.diff(tastes.offsets)),
        "time": pd.to_datetime(np.array(tastes.time), unit="us"),
        "item": tastes.names("item").take(np.array(tastes.column("item")) - 1).cast("string"),
    })  # fmt: skip
    later = habitus.pretrain(pd.concat([events, new]), start_from=model, **UNTRAINED)
    table, names = item_table(later)[:, :2], later.vocabulary.names["item"].to_pylist()
    torch.testing.assert_close(table[:-1], item_table(model)[:, :2])
    likeness = torch.cosine_similarity(table[-1], table[[names.index("0"), names.index("1")]])
    assert likeness[0] > 0.9 and likeness[1] < 0.3


@pytest.mark.parametrize("name", ["cm-ptm", "idicl"])
def test_training_puts_a_forecast_of_activity_in_one_dimension(name):
    log, at = shop_log(), START + pd.Timedelta(days=100)
    model = habitus.pretrain(log, name, until=at, examples=3000, batch_size=64, length=32)
    vectors = model.embed(log, at=at)
    stays = np.isin(vectors["user"], log.user[log.time >= at])
    assert roc_auc_score(stays, matrix(vectors)[:, 48 + 8]) > 0.9  # any event, at the fifth horizon


def test_training_puts_a_forecast_of_each_popular_item_in_one_dimension():
    """Each user keeps to one of three staples, and has a few of very many other items."""
    rng, user = np.random.default_rng(0), np.repeat(np.arange(300), 60)
    item = np.where(rng.random(len(user)) < 0.6, user % 3, rng.integers(3, 500, len(user)))
    time = START + pd.to_timedelta(rng.integers(64 * 24, size=len(user)), "h")
    log = pd.DataFrame({"user": user, "time": time, "item": item})
    model = habitus.pretrain(log, "idicl", popular_items=3, topics=0, examples=3000, length=16)
    staples = model.vocabulary.names["item"].take(model.method.popular.codes.numpy() - 1)
    assert sorted(staples.to_pylist()) == ["0", "1", "2"]
    vectors = model.embed(log)
    for dimension, staple in enumerate(staples.to_pylist(), start=48 - 3):
        is_theirs = vectors["user"].to_numpy() % 3 == int(staple)
        assert roc_auc_score(is_theirs, matrix(vectors)[:, dimension]) > 0.99


@pytest.mark.parametrize("name", ["cm-ptm", "mafn"])
def test_the_paper_presets_have_no_departure(name):
    preset = habitus.list_methods(name)[0]["presets"]["paper"]
    assert preset.items() >= (WITHOUT_DEPARTURES | {"repeats": False}).items()

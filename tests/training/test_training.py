import copy
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from logs import CUTOFF, QUICK, matrix
from torch import nn

import habitus
import habitus.model.vectors
from habitus import HabitusError
from habitus.training import devices
from habitus.training.distributed import DistributedContext
from habitus.training.optimizer import RowSparseAdam
from habitus.training.trainer import Trainer


def test_the_optimiser_is_torchs_adam_and_sparse_adam():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Embedding(30, 4, sparse=True), nn.Linear(4, 2))
    theirs = copy.deepcopy(ours)
    optimizer = RowSparseAdam(ours, lambda name: 1 if name.startswith("0") else 0.5)
    references = [
        torch.optim.SparseAdam(theirs[0].parameters(), 0.01),
        torch.optim.Adam(theirs[1].parameters(), 0.005),
    ]
    for step in range(1, 8):
        rows = torch.randint(30, (10,))
        for network in (ours, theirs):
            (100 * network(rows)).square().sum().backward()
        optimizer.step(step, 0.01)
        for reference in references:
            reference.step()
            reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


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
    seen, losses = {True: set(), False: set()}, Trainer._losses

    def spy(self, loaded, training):
        if self.state.step or training:
            seen[training].update(loaded.plan.users)
        return losses(self, loaded, training)

    monkeypatch.setattr(Trainer, "_losses", spy)
    habitus.pretrain(store, method, epochs=2, cuts=12)
    assert (len(seen[True]), len(seen[False])) == (54, 6)
    assert not seen[True] & seen[False]


def test_a_run_stopped_by_time_resumes_mid_epoch(store, tmp_path):
    settings = {"cuts": 2, "batch_size": 32, "until": CUTOFF}
    first = habitus.pretrain(store, output=tmp_path / "m", minutes=1e-9, **settings)
    assert (first.training["stopped_by"], first.training["examples"]) == ("minutes", 32)
    resumed = habitus.pretrain(store, output=tmp_path / "m", epochs=2, resume=True)
    assert resumed.embed(store).equals(habitus.pretrain(store, epochs=2, **settings).embed(store))


def test_resuming_something_else_is_refused(log, tmp_path):
    habitus.pretrain(log, output=tmp_path, **QUICK)
    with pytest.raises(HabitusError, match="learning_rate differs"):
        habitus.pretrain(log, output=tmp_path, resume=True, learning_rate=0.5)
    with pytest.raises(HabitusError, match="the log differs"):
        habitus.pretrain(log.assign(item=log.item[::-1].to_numpy()), output=tmp_path, resume=True)


def test_a_loss_that_is_not_finite_stops_the_run(store, tmp_path):
    with pytest.raises(HabitusError, match="lower learning_rate"):
        habitus.pretrain(store, output=tmp_path / "m", learning_rate=1e30, **QUICK)
    assert not list(tmp_path.iterdir())


def test_the_callers_random_state_is_left_alone(store):
    state = torch.get_rng_state()
    habitus.pretrain(store, **QUICK)
    assert torch.equal(torch.get_rng_state(), state)


def test_one_user_with_a_million_events():
    user = np.append(np.zeros(1_000_000, int), np.arange(1, 41).repeat(3))
    rows = np.arange(len(user))
    log = pd.DataFrame({"user": user, "time": 1_700_000_000 + rows, "item": rows % 7})
    assert np.isfinite(matrix(habitus.pretrain(log, **QUICK).embed(log))).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dimension": 3}, "no setting 'dimension'.* dim,"),
        ({"cuts": "first"}, "cuts cannot be 'first'.*'auto' or 'last'"),
        ({"method": "cm-ptm", "heads": 5}, "multiple of heads"),
        ({"method": "cm-ptm", "tasks": "T5"}, "the tasks are T1"),
        ({"method": "mafn", "preset": "big"}, "presets are paper"),
        ({"method": "word2vec"}, "methods are .*cm-ptm"),
        ({"device": "cuda:99"}, "no device"),
        ({"until": "2020-01-01"}, "runs from 2023-07-01T00:00:00Z to 2023-07-30"),
        ({"until": "07/08/2023"}, "Cannot read '07/08/2023' as a time"),
        ({"until": "2023-07-01 01:00"}, "two different times"),
    ],
)
def test_bad_settings_are_explained(store, settings, message):
    with pytest.raises(HabitusError, match=message):
        habitus.pretrain(store, **settings)


def test_the_manuals_own_method_plugs_in(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")
    example = re.search(r"## Adding your own.*?```python\n(.*?)```", page, re.DOTALL)[1]
    assert len(example.splitlines()) < 40
    monkeypatch.setattr(habitus.methods, "_METHODS", {})
    monkeypatch.chdir(tmp_path)
    exec(example, made := {})
    model, first = made["model"], made["model"].training["checks"][0]
    assert model.training["validation_loss"] < sum(first["validation"].values())
    assert habitus.load("model").embed(made["events"]).equals(model.embed(made["events"]))


def test_loading_ahead_changes_nothing(store, monkeypatch):
    def vectors():
        return habitus.pretrain(store, "mafn", dim=8, **QUICK | {"batch_size": 8}).embed(store)

    monkeypatch.setattr(habitus.model.vectors, "BATCH_USERS", 4)
    monkeypatch.setattr(habitus.model.vectors, "LONG_EVENTS", 1)
    in_turn = vectors()
    monkeypatch.setitem(devices.LOADERS, "cpu", 3)
    assert vectors().equals(in_turn)


@pytest.mark.parametrize("size", [2, 3, 8])
def test_shards_split_a_batch_with_even_events(size):
    events = np.random.default_rng(0).lognormal(4, 1, 509).clip(max=768).astype(int)
    shards = [
        DistributedContext(torch.device("cpu"), rank, size).shard(events) for rank in range(size)
    ]
    assert sorted(np.concatenate([places for places, _ in shards])) == list(range(509))
    assert sum(share for _, share in shards) == pytest.approx(1)
    totals = [events[places].sum() for places, _ in shards]
    assert max(totals) - min(totals) < events.max()


def test_the_rarest_items_are_pooled_with_the_unseen(store, log):
    model = habitus.pretrain(store, "idicl", most_items=5, **QUICK)
    common = log.item.value_counts().index[:5]
    assert model.vocabulary.names["item"].to_pylist() == sorted(common)
    renamed = log.assign(
        item=log.item.where(log.item.isin(common) | log.item.isna(), "z" + log.item)
    )
    alone = log.duplicated(["user", "time"], keep=False).groupby(log.user).sum() == 0
    found, expected = (model.embed(events, users=alone.index[alone]) for events in (renamed, log))
    assert alone.any() and found.equals(expected)

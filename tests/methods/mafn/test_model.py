"""MAFN, against its equations."""

import itertools
from types import SimpleNamespace

import naive_mafn as naive
import numpy as np
import pandas as pd
import pytest
import torch
from logs import QUICK, matrix

import habitus

ALL = ["ae", "dist", "re", "sem", "user"]


@pytest.mark.parametrize("log_counts", [False, True])
def test_each_loss_and_the_vector_agree_with_the_equations(build, log_counts, monkeypatch):
    assert list(naive.assert_agrees(*build(log_counts=log_counts), monkeypatch)) == ALL


@pytest.mark.parametrize(
    ("progress", "is_second_stage"),
    [
        ((0.8, 50_000, 0.8), False),
        ((0.81, 0, 0), True),
        ((0, 50_001, 0), True),
        ((0, 0, 0.81), True),
    ],
)
def test_the_first_stage_ends_with_whichever_limit_comes_first(build, progress, is_second_stage):
    model, batch = build()
    model.is_second_stage.fill_(False)
    model.before_step(*progress)
    assert ("user" in model.losses(batch)) == is_second_stage


def test_validation_leaves_the_codebook_alone(build):
    model, batch = build()
    before = model.fusion.codebook.entries.clone()
    with torch.no_grad():
        model.retention_bias += torch.randn(16)
    for is_training in (False, True):
        model.train(is_training).losses(batch)
        assert torch.equal(model.fusion.codebook.entries, before) != is_training


def test_the_second_stage_adds_the_user_loss_and_the_codebook(usage, capsys):
    model = habitus.pretrain(usage, "mafn", **QUICK, first_stage_epochs=1.5)
    first, second = model.training["checks"]
    assert (list(first["validation"]), first["codebook_entries_in_use"]) == (
        [*ALL[:4], "window"],
        0,
    )
    assert list(second["validation"]) == [*ALL, "window"]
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
    assert all(scorer.sampler.probability.sum() < 600 for scorer in model.method.scorer.values())

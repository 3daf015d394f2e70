"""Feeding a device changes no result."""

import numpy as np
import torch
from logs import QUICK, matrix

import habitus
import habitus.model.vectors
from habitus.training import devices


def test_the_callers_random_state_is_left_alone(store):
    state = torch.get_rng_state()
    habitus.pretrain(store, **QUICK)
    assert torch.equal(torch.get_rng_state(), state)


def test_loading_ahead_changes_nothing(store, monkeypatch):
    def vectors():
        return habitus.pretrain(store, "mafn", dim=8, **QUICK | {"batch_size": 8}).embed(store)

    monkeypatch.setattr(habitus.model.vectors, "BATCH_USERS", 4)
    monkeypatch.setattr(habitus.model.vectors, "LONG_EVENTS", 1)
    in_turn = vectors()
    monkeypatch.setitem(devices.LOADERS, "cpu", 3)
    assert vectors().equals(in_turn)


def test_batches_side_by_side_give_the_same_vectors_and_leave_the_threads(store, monkeypatch):
    model, threads = habitus.pretrain(store, "cm-ptm", dim=8, **QUICK), torch.get_num_threads()
    monkeypatch.setattr(habitus.model.vectors, "BATCH_USERS", 1)
    with devices.one_thread():
        in_turn = matrix(model.embed(store))
    with devices._torch_threads(3):
        np.testing.assert_allclose(matrix(model.embed(store)), in_turn, atol=1e-6)
        assert devices.side_by_side(lambda _: torch.get_num_threads(), range(4)) == [3, 1, 1, 1]
        assert torch.get_num_threads() == 3
    assert torch.get_num_threads() == threads

"""Feeding a device changes no result."""

import torch
from logs import QUICK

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

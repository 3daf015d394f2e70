"""A small `forecast` model, and a training batch for it."""

import numpy as np
import pytest
from logs import CUTOFF, QUICK, open_history

import habitus


@pytest.fixture(scope="session")
def model(store):
    return habitus.pretrain(store, until=CUTOFF, **QUICK)


@pytest.fixture(scope="session")
def batch(model, store):
    """Its cutoff is so late that the two longest horizons run past the log's end."""
    history, _, event_index = open_history(store)
    sampler, rng = model.config.sampler(history, event_index), np.random.default_rng(0)
    plan = sampler.epoch(np.arange(len(sampler.history)), 24, rng)[0]
    cut = CUTOFF.value // 1000 - int(2.2 * 86_400e6)
    return sampler.batch(plan._replace(cut=cut), model.method.view, rng)

"""A model that was trained before the log's end."""

import pytest
from logs import CUTOFF, QUICK

import habitus


@pytest.fixture(scope="session")
def model(store):
    return habitus.pretrain(store, until=CUTOFF, **QUICK)

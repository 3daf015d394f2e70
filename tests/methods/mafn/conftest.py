"""A log with uninstalls, and a small MAFN with a batch of it."""

import pytest
import torch
from logs import open_history, training_batch

import habitus
from habitus.methods.mafn.config import MAFNConfig
from habitus.methods.mafn.model import MAFN


@pytest.fixture(scope="session")
def usage(log, tmp_path_factory):
    store = log.assign(action=log.action.mask(log.index % 4 == 0, "uninstall"))
    return habitus.ingest(store, tmp_path_factory.mktemp("usage"))


@pytest.fixture
def build(usage):
    def build(**settings):
        torch.manual_seed(0)
        history, vocabulary, _ = open_history(usage)
        small = {"dim": 16, "dropout": 0, "codebook_size": 6}
        config = MAFNConfig(**MAFNConfig.presets["plain"] | small | settings)
        model = MAFN(config.fitted(history, vocabulary), vocabulary)
        batch = training_batch(usage, model.view)
        model.before_step(epochs=1, examples=0, time_fraction=0)
        model.losses(batch)  # fills the codebook
        return model.eval(), batch

    return build

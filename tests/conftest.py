import os

import pytest
import torch
from logs import random_log

import habitus

# On tensors this small, more threads only wait for each other.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def log():
    return random_log()


@pytest.fixture(scope="session")
def store(log, tmp_path_factory):
    return habitus.ingest(log, tmp_path_factory.mktemp("store"))

import pytest
from logs import random_log

import habitus


@pytest.fixture(scope="session")
def log():
    return random_log()


@pytest.fixture(scope="session")
def store(log, tmp_path_factory):
    return habitus.ingest(log, tmp_path_factory.mktemp("store"))

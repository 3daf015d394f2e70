import pytest
from planted import END, steady_shop

import habitus


@pytest.fixture(scope="session")
def steady():
    return steady_shop()


@pytest.fixture(scope="session")
def steady_store(steady, tmp_path_factory):
    return habitus.ingest(steady[0], tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def steady_predictor(steady_store):
    return habitus.Predictor(["churn", "events", "spend"], horizon="7d").fit(steady_store, at=END)


@pytest.fixture(scope="session")
def steady_scores(steady_predictor, steady_store):
    return steady_predictor.predict(steady_store, at=END, reasons=5)

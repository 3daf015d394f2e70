from types import SimpleNamespace

import pytest
from planted import END, WEEK, steady_shop, with_tastes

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


@pytest.fixture(scope="session")
def tastes(tmp_path_factory):
    """The log, its store, a model, and each user's aisle."""
    log, aisles = with_tastes()
    store = habitus.ingest(log, tmp_path_factory.mktemp("store"))
    model = habitus.pretrain(store, until=END - 2 * WEEK, examples=6000)
    return SimpleNamespace(log=log, store=store, model=model, aisles=aisles)

import pytest
from item_logs import AT, groceries

import habitus


@pytest.fixture(scope="session")
def grocer():
    return groceries()


@pytest.fixture(scope="session")
def grocer_store(grocer, tmp_path_factory):
    return habitus.ingest(grocer, tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def recommender(grocer_store):
    return habitus.Recommender(horizon="7d").fit(grocer_store, at=AT)


@pytest.fixture(scope="session")
def ask(recommender, grocer_store):
    return lambda **options: recommender.recommend(grocer_store, at=AT, **options).to_pandas()

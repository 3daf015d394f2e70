import pytest

import habitus


@pytest.fixture(scope="session")
def shop_store(shop, tmp_path_factory):
    return habitus.ingest(shop, tmp_path_factory.mktemp("store"))

import pytest

from habitus.history import window


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(window, "CHUNK_ROWS", 37)

"""Stores and models that a released Habitus wrote keep opening, whole."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs import matrix, stored_rows

import habitus

V1, AT = Path(__file__).parent / "released" / "v1", "2023-02-24"
VECTORS = np.load(V1 / "vectors.npz")


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(V1, tmp_path / "v1")


@pytest.fixture(scope="module")
def events():
    return pd.read_parquet(V1 / "events.parquet")


def assert_holds(store, events, tmp_path):
    fresh = habitus.ingest(events, tmp_path / "fresh")
    pd.testing.assert_frame_equal(stored_rows(store), stored_rows(fresh))
    assert store.users.equals(fresh.users)


def test_a_store_opens_whole(events, tmp_path):
    store = habitus.Store(V1 / "store")
    assert [part.manifest["version"] for part in store.parts] == [1, 1]
    assert_holds(store, events, tmp_path)


@pytest.mark.parametrize("method", VECTORS.files)
def test_a_model_gives_the_vectors_that_it_gave(method, tmp_path):
    habitus.load(V1 / method).save(tmp_path / "again")
    for folder in (V1 / method, tmp_path / "again"):
        vectors = matrix(habitus.load(folder).embed(V1 / "store", at=AT))
        np.testing.assert_allclose(vectors, VECTORS[method], atol=1e-5)


def test_a_store_can_be_appended_to_and_forgotten_from(copy, events, tmp_path):
    again = habitus.ingest(copy / "events.parquet", copy / "store", append=True)
    assert again.last_append["appended"] == 0
    later = events[:50].assign(time=events.time[:50] + pd.Timedelta(days=28))
    store = habitus.ingest(later, copy / "store", append=True)
    assert [part.manifest["version"] for part in store.parts] == [2]
    assert_holds(store, everything := pd.concat([events, later]), tmp_path)

    habitus.forget(copy / "store", [gone := int(events.user[0])])
    store = habitus.ingest(copy / "events.parquet", copy / "store", append=True)
    assert_holds(store, everything[everything.user != gone], tmp_path)


def test_a_checkpoint_resumes(copy):
    before = habitus.load(copy / "cm-ptm")
    after = habitus.pretrain(copy / "store", output=copy / "cm-ptm", resume=True, epochs=2)
    first, both = before.training["checks"], after.training["checks"]
    assert both[: len(first)] == first and both[-1]["step"] == 2 * first[-1]["step"]

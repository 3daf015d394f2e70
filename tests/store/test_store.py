"""Looking things up in a store."""

import numpy as np
import pandas as pd
from logs import START, stored_rows

import habitus
from habitus.store import store as store_module


def test_rows_and_their_users_are_found_across_chunks(store, monkeypatch):
    monkeypatch.setattr(store_module, "CHUNK_ROWS", 100)
    rows = store.rows_with("action", [store.code("action", "install")])
    expected = stored_rows(store).query("action == 'install'")
    assert rows.tolist() == expected.index.tolist()
    assert store.users["key"].take(store.users_of(rows)).to_pylist() == expected.user.tolist()


def test_a_name_is_found_however_its_accent_is_encoded(log, tmp_path):
    store = habitus.ingest(log.assign(item="caf\u00e9"), tmp_path)
    assert [store.code("item", name) for name in ("cafe\u0301", "cafe")] == [1, 0]


def test_no_source_has_a_code_only_if_some_event_has_none(log, store, tmp_path):
    assert store.source_codes.tolist() == [1, 2, 3]
    partly = log.assign(source=log.source.replace({"shop": None}))
    assert habitus.ingest(partly, tmp_path).source_codes.tolist() == [0, 1, 2]


def test_the_summary_counts_each_users_events(tmp_path):
    users = np.repeat(np.arange(11), np.arange(1, 12))
    summary = habitus.ingest(pd.DataFrame({"user": users, "time": START}), tmp_path).summary()
    assert summary["events_per_user"] == {"min": 1, "median": 6, "max": 11}

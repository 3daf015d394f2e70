"""A forgotten user leaves the store, and stays out of it."""

import numpy as np
import pandas as pd
import pytest
from logs import START
from saved_logs import assert_same, days

import habitus


@pytest.mark.parametrize("overlap", [None, "skip", "keep"])
def test_the_nightly_append_does_not_bring_a_forgotten_user_back(log, overlap, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    log = log.assign(user="person-" + log.user.astype(str) + "-id")
    old, new = days(log, 0, 25), days(log, 25, 30)
    old.to_csv(logs / "1.csv")
    habitus.ingest(logs, folder := tmp_path / "store")
    habitus.forget(folder, [gone := old.user.mode()[0]])
    new[new.user != gone].to_csv(logs / "2.csv")
    old[old.user == gone].assign(item="late").to_parquet(logs / "3.parquet", index=False)
    store = habitus.ingest(logs, folder, append=True, overlap=overlap)
    assert store.last_append["erased"] == 2 * (old.user == gone).sum()
    assert_same(store, log[log.user != gone], tmp_path)
    assert not any(gone.encode() in f.read_bytes() for f in folder.rglob("*") if f.is_file())
    # What they do after that is new, and is stored.
    back = habitus.ingest(new[:1].assign(user=gone), folder, append=True)
    assert back.last_append["appended"] == 1


def test_forgetting_leaves_no_byte_of_a_user(log, tmp_path):
    log = log.assign(user="user-" + log.user.astype(str))
    secret = log[:40].assign(user="secret-id", item="secret-search", value=123.456)
    folder = tmp_path / "private" / "store"
    habitus.ingest([log[:1500], secret[:20]], folder)
    habitus.ingest([log[1500:], secret[20:]], folder, append=True)

    def traces():
        files = [file.read_bytes() for file in folder.parent.rglob("*") if file.is_file()]
        return [
            any(mark in file for file in files)
            for mark in (b"secret-id", b"secret-search", np.float32(123.456).tobytes())
        ]

    assert all(traces())
    summary = habitus.forget(folder, ["secret-id", "nobody"])
    assert not any(traces())
    assert [summary[n] for n in ("users_removed", "users_not_found", "events_removed")] == [
        1,
        1,
        40,
    ]
    assert "weights" in " ".join(summary["not_reached"])
    assert_same(habitus.Store(folder), log, tmp_path)


def test_events_stay_out_up_to_the_logs_end_or_their_own_last_one(log, tmp_path):
    end, stray = log.time.max(), pd.Timestamp("2090-01-01")
    early, late = (
        pd.DataFrame({"user": [user], "time": time}) for user, time in ((98, START), (99, stray))
    )
    habitus.forget(habitus.ingest([log[["user", "time"]], early, late], tmp_path), [98, 99])
    habitus.forget(tmp_path, [99])  # again, when the store no longer knows their last event
    again = pd.DataFrame({"user": [98, 99, 98], "time": [end, stray, end + pd.Timedelta("1us")]})
    store = habitus.ingest(again, tmp_path, append=True)
    assert (store.last_append["erased"], store.last_append["appended"]) == (2, 1)


def test_two_stores_record_the_same_erasure_differently(log, tmp_path):
    """So that a list of digests cannot be matched across stores."""
    for name in "ab":
        habitus.forget(habitus.ingest(log, tmp_path / name), [3])
    one, other = (habitus.Store(tmp_path / name).parts[0].tables["erased"] for name in "ab")
    assert one["digest"] != other["digest"]

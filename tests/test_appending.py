"""Appending and forgetting give the store that ingesting afresh would."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from logs import CUTOFF, QUICK, START, random_log, stored_rows

import habitus
from habitus import HabitusError
from habitus.events import appending, merging


def assert_same(store, log, tmp_path):
    whole = habitus.ingest(log, tmp_path / "whole")
    pd.testing.assert_frame_equal(stored_rows(store), stored_rows(whole))
    assert store.users.equals(whole.users) and store.summary() == whole.summary()


@pytest.mark.parametrize(("seed", "most_parts"), [(0, 64), (1, 64), (2, 2)])
def test_appending_in_any_parts_equals_one_ingest(seed, most_parts, tmp_path, monkeypatch):
    monkeypatch.setattr(appending, "MOST_PARTS", most_parts)
    monkeypatch.setattr(merging, "CHUNK_ROWS", 100)
    rng, log = np.random.default_rng(seed), random_log(seed=seed)
    log = pd.concat([log.assign(value=log.value.mask(log.value > 90)), log[:10]], ignore_index=True)
    # By time, but for some late events, and for new users and names that sort among the old.
    part = np.maximum(0, log.time.dt.day - 26).where(
        rng.random(len(log)) > 0.05, rng.integers(5, size=len(log))
    )
    part[(log.user == 7) | (log.item == "3")] = 2
    for _, rows in log.groupby(part):
        store = habitus.ingest(rows, tmp_path / "store", append=True)
    assert len(store.parts) == (5 if most_parts > 2 else 2)
    assert_same(store, log, tmp_path)


def test_embedding_after_an_append_equals_a_rebuild(log, tmp_path):
    old = log[log.time < START + pd.Timedelta(days=28)]
    model = habitus.pretrain(old, until=CUTOFF, **QUICK)
    before = model.embed(habitus.ingest(old, tmp_path / "store"))
    after = model.embed(habitus.ingest(log.drop(old.index), tmp_path / "store", append=True))
    assert after.equals(model.embed(log))
    quiet = next(user for user in range(60) if user not in log.drop(old.index).user.values)
    assert after["embedding"][quiet] != before["embedding"][quiet]


def test_new_columns_and_id_types_widen_the_store(log, tmp_path):
    first, second = log[:1500].drop(columns=["value", "item"]), log[1500:].assign(user="new")
    habitus.ingest(first, tmp_path / "store")
    assert_same(habitus.ingest(second, tmp_path / "store", append=True), [first, second], tmp_path)


def test_a_file_is_not_appended_twice(log, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    log = log.drop_duplicates()
    log[:1400].to_csv(logs / "1.csv", index=False)
    habitus.ingest(logs, tmp_path / "store")
    log[1400:].to_csv(logs / "2.csv", index=False)
    for given, appended in ((logs, len(log) - 1400), (logs, 0), (log[1400:][::-1], 0)):
        store = habitus.ingest(given, tmp_path / "store", append=True)
        assert store.last_append["appended"] == appended
        assert store.last_append["rows_read"] == appended + store.last_append["already_in_store"]
    assert_same(store, log, tmp_path)


def test_exports_that_overlap_are_refused_until_the_user_chooses(log, tmp_path):
    log = log.drop_duplicates()
    for overlap, expected in (("skip", log), ("keep", pd.concat([log, log[1200:1400]]))):
        habitus.ingest(log[:1400], tmp_path / "store")
        with pytest.raises(
            HabitusError, match=r"200 of the .* already in the store.*--overlap skip"
        ):
            habitus.ingest(log[1200:], tmp_path / "store", append=True)
        store = habitus.ingest(log[1200:], tmp_path / "store", append=True, overlap=overlap)
        assert_same(store, expected, tmp_path)


def test_writers_at_once_all_land(log, tmp_path):
    log = log.drop_duplicates()
    code = "import sys; print(flush=True); input(); habitus.ingest(*sys.argv[1:], append=True)"
    writers = []
    for part in range(3):
        log[part::3].to_parquet(file := tmp_path / f"{part}.parquet")
        command = [
            sys.executable,
            "-c",
            "import habitus.events.ingestion;" + code,
            file,
            tmp_path / "store",
        ]
        writers.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert_same(habitus.Store(tmp_path / "store"), log, tmp_path)


def test_an_open_store_outlives_its_replacement(log, tmp_path):
    store = habitus.ingest(log, tmp_path / "store")
    habitus.ingest(log[:5], tmp_path / "store")
    assert_same(store, log, tmp_path)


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


def test_another_process_gets_the_same_part_or_an_error(log, tmp_path):
    sent = pickle.dumps(habitus.ingest(log[:100], tmp_path).parts[0])
    assert len(sent) < 2000 and len(pickle.loads(sent)) == 100
    habitus.ingest(log, tmp_path)
    with pytest.raises(HabitusError, match="changed while it was being read"):
        pickle.loads(sent)

"""Appending and forgetting give the store that ingesting afresh would."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from logs import CUTOFF, QUICK, START, random_log, shop_log, stored_rows

import habitus
from habitus import HabitusError
from habitus.io.ingestion import appending, overlaps
from habitus.store import merging


def assert_same(store, log, tmp_path):
    whole = habitus.ingest(log, tmp_path / "whole")
    pd.testing.assert_frame_equal(stored_rows(store), stored_rows(whole))
    assert store.users.equals(whole.users) and store.summary() == whole.summary()


@pytest.mark.parametrize(("seed", "most_parts"), [(0, 64), (1, 64), (2, 2)])
def test_appending_in_any_parts_equals_one_ingest(seed, most_parts, tmp_path, monkeypatch):
    monkeypatch.setattr(appending, "MAX_PARTS", most_parts)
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


def days(log, first, last):
    return log[log.time.between(*(START + pd.Timedelta(days=day) for day in (first, last)), "left")]


@pytest.mark.parametrize("overlap", [0.5, 2, 15])
def test_exports_that_overlap_are_stored_once_with_their_real_repeats(overlap, tmp_path):
    log = pd.concat([shop_log(), shop_log()[::40]])
    exports = days(log, 0, 60), days(log, 60 - overlap, 120)
    habitus.ingest(exports[0], tmp_path / "store")
    assert_same(habitus.ingest(exports[1], tmp_path / "store", append=True), log, tmp_path)
    together = habitus.ingest(exports, tmp_path / "together")
    pd.testing.assert_frame_equal(
        stored_rows(together), stored_rows(habitus.Store(tmp_path / "whole"))
    )
    assert together.summary()["rows_in_overlaps"] == sum(map(len, exports)) - len(log)
    kept = habitus.ingest(exports, tmp_path / "together", overlap="keep")
    assert len(kept) == sum(map(len, exports))


@pytest.mark.parametrize("copied", [0, 20, 3000])
def test_many_parts_of_one_time_are_screened_by_a_sample(copied, tmp_path, monkeypatch):
    monkeypatch.setattr(overlaps, "MAX_UNSCREENED", 100)
    monkeypatch.setattr(overlaps, "SMALL_INPUT", 100)
    log = pd.concat([shop_log(), shop_log()[::40]]).sample(frac=1, random_state=0)
    extra = log[:copied].assign(source="app")
    store = habitus.ingest([log[0::3], log[1::3], log[2::3], extra, extra], tmp_path)
    assert len(store) == len(log) + copied


def test_exports_that_only_partly_agree_are_refused_until_the_user_chooses(tmp_path):
    log = shop_log()
    first, second = log[log.index % 3 != 0], log[log.index % 3 != 1]
    for overlap, expected in (("skip", log), ("keep", pd.concat([first, second]))):
        habitus.ingest(first, tmp_path / "store")
        with pytest.raises(HabitusError, match=r"already in the store.*--overlap skip"):
            habitus.ingest(second, tmp_path / "store", append=True)
        store = habitus.ingest(second, tmp_path / "store", append=True, overlap=overlap)
        assert_same(store, expected, tmp_path)


def test_a_few_rows_that_equal_stored_ones_are_kept_and_named(tmp_path, capsys):
    log = shop_log()
    habitus.ingest(log[0::2], tmp_path)
    store = habitus.ingest(pd.concat([log[1::2], log[0::4000]]), tmp_path, append=True)
    assert len(store) == len(log) + 5
    assert "5 rows of the data frame equal events in the store" in capsys.readouterr().err


def test_a_file_and_its_compressed_copy_are_one(log, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    for name in ("day.csv", "day.csv.gz"):
        log.to_csv(logs / name)
    assert len(habitus.ingest(logs, tmp_path / "store")) == len(log)


@pytest.mark.parametrize("columns", [{"value": ""}, {"item": "category", "category": ""}])
def test_another_option_does_not_double_a_store(log, columns, tmp_path):
    log.to_csv(file := tmp_path / "log.csv")
    habitus.ingest(file, tmp_path / "store")
    assert_same(
        habitus.ingest(file, tmp_path / "store", append=True, columns=columns), log, tmp_path
    )
    with pytest.raises(HabitusError, match="Read it with the options that the store was made with"):
        habitus.ingest(log, tmp_path / "store", append=True, columns=columns)


@pytest.mark.parametrize(
    ("role", "change"),
    [("item", {"item": "Artikel"}), ("category", {"category": None}), ("source", {"source": None})],
)
def test_an_append_that_has_lost_a_column_is_refused(log, role, change, tmp_path):
    habitus.ingest(days(log, 0, 28), tmp_path)
    new = days(log, 28, 30)
    new = new.rename(columns=change) if change[role] else new.drop(columns=role)
    with pytest.raises(HabitusError, match=f"no {role} column.*--column {role}="):
        habitus.ingest(new, tmp_path, append=True)
    settled = habitus.ingest(new, tmp_path, append=True, columns={role: change[role] or ""})
    assert len(settled) == len(log)


def test_ids_keep_their_type_when_they_come_as_floats(log, tmp_path):
    parts = days(log, 0, 26), days(log, 26, 28), days(log, 28, 30)
    habitus.ingest(parts[0], tmp_path / "store")
    habitus.ingest(parts[1].astype({"user": float}), tmp_path / "store", append=True)
    mixed = [f"{user}.0" if user % 2 else str(user) for user in parts[2].user]
    parts[2].assign(user=mixed).to_csv(tmp_path / "last.csv", index=False)
    assert_same(
        habitus.ingest(tmp_path / "last.csv", tmp_path / "store", append=True), log, tmp_path
    )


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


def test_writers_at_once_all_land(log, tmp_path):
    log = log.drop_duplicates()
    code = "import sys; print(flush=True); input(); habitus.ingest(*sys.argv[1:], append=True)"
    writers = []
    for part in range(3):
        log[part::3].to_parquet(file := tmp_path / f"{part}.parquet")
        command = [
            sys.executable,
            "-c",
            "import habitus.io.ingestion.ingest;" + code,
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

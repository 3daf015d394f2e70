"""Exports that overlap are told from events that really repeat."""

import pandas as pd
import pytest
from logs import shop_log, stored_rows
from saved_logs import assert_same, days

import habitus
from habitus import HabitusError
from habitus.io.ingestion import overlaps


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


def test_exports_that_only_partly_agree_are_refused_until_the_user_chooses(tmp_path):
    log = shop_log()
    first, second = log[log.index % 3 != 0], log[log.index % 3 != 1]
    for overlap, expected in (("skip", log), ("keep", pd.concat([first, second]))):
        habitus.ingest(first, tmp_path / "store")
        with pytest.raises(HabitusError, match=r"already in the store.*--overlap skip"):
            habitus.ingest(second, tmp_path / "store", append=True)
        store = habitus.ingest(second, tmp_path / "store", append=True, overlap=overlap)
        assert_same(store, expected, tmp_path)


@pytest.mark.parametrize("copied", [0, 20, 3000])
def test_many_parts_of_one_time_are_screened_by_a_sample(copied, tmp_path, monkeypatch):
    monkeypatch.setattr(overlaps, "MAX_UNSCREENED", 100)
    monkeypatch.setattr(overlaps, "SMALL_INPUT", 100)
    log = pd.concat([shop_log(), shop_log()[::40]]).sample(frac=1, random_state=0)
    extra = log[:copied].assign(source="app")
    store = habitus.ingest([log[0::3], log[1::3], log[2::3], extra, extra], tmp_path)
    assert len(store) == len(log) + copied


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


def test_a_repeat_that_only_the_later_export_has_is_kept(tmp_path):
    log = shop_log(40)
    later = pd.concat([days(log, 50, 120), days(log, 55, 60)[:1]])
    assert len(habitus.ingest([days(log, 0, 60), later], tmp_path)) == len(log) + 1

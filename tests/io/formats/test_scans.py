"""Every file format gives the same log."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import CUTOFF, QUICK, START, random_log, stored_rows
from saved_logs import (
    CLEAN,
    CSV,
    FRAME,
    TIMES,
    WRITERS,
    assert_is_clean,
    assert_same_store,
    times_of,
    with_times,
)

import habitus
from habitus import HabitusError


@pytest.fixture(scope="module")
def model(store):
    return habitus.pretrain(store, until=CUTOFF, **QUICK)


@pytest.mark.parametrize("seed", range(5))
def test_order_splits_formats_and_later_events_never_change_a_vector(model, seed, tmp_path):
    rng, log = np.random.default_rng(seed), random_log(25, seed)
    later = random_log(30, seed + 1).assign(time=lambda x: x.time + (CUTOFF - START), item="new")
    events = pd.concat([log, later]).sample(frac=1, random_state=seed)
    for part, rows in events.groupby(rng.integers(4, size=len(events))):
        suffix = rng.choice(list(WRITERS))
        WRITERS[suffix](rows[rng.permutation(rows.columns)], tmp_path / f"{part}.{suffix}")
    assert model.embed(tmp_path, at=CUTOFF).equals(model.embed(log[log.time < CUTOFF], at=CUTOFF))


def test_every_format_gives_the_same_store(log, store, read, tmp_path):
    log.to_parquet(tmp_path / "it's [a].parquet")
    log.to_csv(tmp_path / "log.tsv", sep="\t")
    log.to_json(tmp_path / "log.jsonl", orient="records", lines=True, date_format="iso")
    log.to_parquet(tmp_path / "parts", partition_cols=["source"])
    forms = [tmp_path / name for name in ("it's [a].parquet", "log.tsv", "*.jsonl", "parts")]
    forms += [pl.from_pandas(log), pa.Table.from_pandas(log), log.astype({"item": "category"})]
    for form in forms:
        pd.testing.assert_frame_equal(stored_rows(read(form)), stored_rows(store))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace("\n", "\n  \n"),
        CLEAN.replace("b,", "b,NA"),
        CLEAN.replace("b,", "b"),
        CLEAN.replace("value", "value,note").replace("1.5", '1.5,"two\nlines; a|b|c|d|e|f|g"'),
        "Export of July\n\n" + CLEAN,
        "Export of July,,,\n,,,\n" + CLEAN,
        CLEAN.replace("user,time,item,value", "User ID,Timestamp,app_name,Amount"),
        with_times("03/07/2023 09:05", "20/07/2023 15:00", "04/07/2023"),
        with_times("03.07.2023 09:05:00", "20.07.2023 15:00:00", "04.07.2023 00:00:00"),
        with_times("7/3/2023 9:05 AM", "7/20/2023 3:00 PM", "7/4/2023 12:00 AM"),
        with_times("3 Jul 2023 09:05", "Jul 20, 2023 15:00", "2023/07/04"),
        with_times(
            "2023-07-03T17:05+08:00", "2023-07-20 07:00:00 -0800", "2023-07-04 00:00:00 UTC"
        ),
        with_times(1688375100, 1689865200000, 1688428800000000000),
        with_times(20230703090500, 20230720150000, 20230704000000),
    ],
)
def test_saved_another_way_it_is_the_same_log(read, text):
    assert_is_clean(read(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "gb18030"])
def test_other_encodings_need_to_be_named(read, encoding, tmp_path):
    (file := tmp_path / "log.txt").write_bytes(
        "user\ttime\titem\r\n1\t2023-07-20\tcafé\r\n".encode(encoding)
    )
    with pytest.raises(HabitusError, match=r"log.txt is not UTF-8.*--encoding"):
        read(file)
    assert read(file, encoding=encoding).names("item").to_pylist() == ["café"]
    with pytest.raises(HabitusError, match="no encoding 'klingon'"):
        read(file, encoding="klingon")


def test_every_sheet_with_the_columns_is_read(log, store, read, tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        pd.DataFrame({"Notes": ["Exported in July"]}).to_excel(book, sheet_name="About")
        log[:900].to_excel(book, sheet_name="Early", index=False)
        log[900:].to_excel(book, sheet_name="Late", index=False)
    assert_same_store(read(tmp_path / "log.xlsx"), store)


def test_hidden_sheets_are_left_out_and_named(read, tmp_path, capsys):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        for name in ("Now", "Draft"):
            FRAME.assign(item=name).to_excel(book, sheet_name=name)
        book.sheets["Draft"].sheet_state = "hidden"
    assert read(tmp_path / "log.xlsx").names("item").to_pylist() == ["Now"]
    assert "'Draft'" in capsys.readouterr().err


def test_a_key_that_first_appears_late_in_json_is_kept(read):
    line = '{"user": "a", "time": 1700000000%s}\n'
    store = read(line % "" * 30_000 + line % ', "item": 7', "log.jsonl")
    assert store.names("item").to_pylist() == ["7"]


def test_headers_that_repeat(read):
    assert times_of(read(CSV + "\ufeff" + CSV)) == sorted([*TIMES, *TIMES])
    with pytest.raises(HabitusError, match="2 columns named 'item'"):
        read(pd.concat([FRAME, FRAME.item], axis=1).to_csv(index=False))

"""Logs as people save them, and the message when one cannot be read."""

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import stored_rows

import habitus
from habitus import HabitusError
from habitus.io.ingestion import sorting

CLEAN = (
    "user,time,item,value\n"
    "1,2023-07-03 09:05:00,a,1.5\n"
    "2,2023-07-20 15:00:00,b,\n"
    "1,2023-07-04 00:00:00,,2\n"
)
TIMES = ["2023-07-03 09:05:00", "2023-07-20 15:00:00", "2023-07-04 00:00:00"]


@pytest.fixture
def read(tmp_path):
    def read(log, name="log.csv", **options):
        if isinstance(log, str | bytes):
            (tmp_path / name).write_bytes(log.encode() if isinstance(log, str) else log)
            log = tmp_path / name
        return habitus.ingest(log, tmp_path / "store", **options)

    return read


def with_times(*times):
    text = CLEAN
    for old, new in zip(TIMES, times, strict=True):
        text = text.replace(old, f'"{new}"')
    return text


def assert_is_clean(store):
    rows = stored_rows(store)
    assert store.users["user"].to_pylist() == [1, 2]
    assert rows.time.astype(str).tolist() == sorted(TIMES)
    assert rows.item.fillna("-").tolist() == ["a", "-", "b"]
    np.testing.assert_array_equal(rows.value, [1.5, 2, np.nan])


def test_the_store_is_the_log_sorted(log, tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "CHUNK_ROWS", 3)
    doubled = pd.concat(
        [log, log.head(500), log.head(40).assign(value=np.nan), log.head(9).assign(value=np.inf)]
    )
    store = habitus.ingest(doubled, tmp_path)
    finite = doubled.replace(np.inf, np.nan)
    expected = finite.assign(missing=finite.value.isna()).sort_values(
        ["user", "time", "source", "action", "item", "category", "missing", "value"],
        na_position="first",
    )
    found = stored_rows(store).astype({"user": int})[log.columns]
    pd.testing.assert_frame_equal(
        found, expected[log.columns].reset_index(drop=True), check_dtype=False
    )
    assert store.summary()["duplicates"] == finite.duplicated().sum()


@pytest.mark.parametrize("users", [1, 63, 64, 3000])
def test_microseconds_are_ordered_across_thousands_of_years(users, tmp_path):
    rng = np.random.default_rng(users)
    ends = np.array(["0001-01-02", "1969-12-31T23:59:59.9999", "9999-12-30"], "datetime64[us]")
    user = rng.permutation(np.arange(9000) % users)
    time = rng.choice(ends, len(user)) + rng.integers(200, size=len(user))
    store = habitus.ingest(pa.table({"user": user, "time": time}), tmp_path)
    np.testing.assert_array_equal(store.time, time[np.lexsort((time, user))].astype(np.int64))
    assert store.reading["duplicates"] == len(user) - len(set(zip(user, time, strict=True)))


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


def test_gzip_and_parts_with_no_rows(read, tmp_path):
    (parts := tmp_path / "parts").mkdir()
    (parts / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    (parts / "b.csv").write_text("user,time,item,value\n")
    (parts / "c.csv").touch()
    (parts / "_SUCCESS").touch()
    assert_is_clean(read([parts, parts / "a.csv.gz"]))


def test_the_order_of_day_and_month_is_settled_across_files(read, tmp_path):
    (tmp_path / "a.csv").write_text("user,time\n1,03/07/2023\n")
    (tmp_path / "b.csv").write_text("user,time\n1,20/07/2023\n")
    assert read(tmp_path / "?.csv").summary()["first_time"] == "2023-07-03T00:00:00Z"


def test_named_columns_and_time_formats(read):
    text = with_times("03/07/23 09:05", "20/07/23 15:00", "04/07/23 00:00")
    text = text.replace("user,", '"a ""b""; drop table x",')
    store = read(text, columns={"user": 'a "b"; drop table x'}, time_format="%d/%m/%y %H:%M")
    assert_is_clean(store)
    assert store.summary()["columns"]["user"] == 'a "b"; drop table x'
    days = (45110 + 545 / 1440, 45127.625, 45111)
    assert_is_clean(read(with_times(*days), time_format="spreadsheet"))
    assert read(CLEAN, columns={"value": ""}).summary()["unused_columns"] == ["value"]


def test_a_key_that_first_appears_late_in_json_is_kept(read):
    line = '{"user": "a", "time": 1700000000%s}\n'
    store = read(line % "" * 30_000 + line % ', "item": 7', "log.jsonl")
    assert store.names("item").to_pylist() == ["7"]


def test_an_accent_is_one_letter_however_it_is_encoded(read):
    store = read(CLEAN.replace(",a,", ",caf\u00e9,").replace(",b,", ",cafe\u0301,"))
    assert store.names("item").to_pylist() == ["café"]


def test_bad_rows_can_be_skipped_and_are_counted(read):
    store = read(CLEAN + ",2023-07-05,a,1\n3,soon,a,1\n", skip_bad_rows=True)
    assert_is_clean(store)
    assert (store.summary()["rows_read"], store.summary()["rows_skipped"]) == (5, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("user", "who"), "no column for the user.*'who', 'time'.*--column user="),
        (CLEAN.replace("user,time,item", "user_id,time,device_id"), "'user_id' and 'device_id'"),
        (CLEAN + ",2023-07-05,a,1\n", "log.csv: 1 of 4 rows.*row 4, with no user.*--skip-bad-rows"),
        (CLEAN + "3,,a,1\n3,soon,a,1\n", "2 of 5 rows.*row 4, with a missing or unreadable time"),
        (CLEAN + "3,2023-07-05 10:00:00 CST,a,1\n", "unreadable time"),
        (CLEAN + "3,infinity,a,1\n", "unreadable time"),
        (CLEAN.replace("1.5", '"1,250"'), "not clearly a number.*--column value="),
        (CLEAN + "3,2023-07-05,a,1,extra\n", "log.csv.*more cells than the header"),
        (CLEAN + "1,2023-07-03,a,1\n" * 30_000 + "3,2023-07-05,a,1,2\n", "log.csv.*more cells"),
        (
            with_times("03/04/2023", "05/04/2023", "06/04/2023"),
            "2023-04-03.*2023-03-04.*--time-format",
        ),
        (with_times("13/04/2023", "04/13/2023", "06/04/2023"), "mix day first"),
        (with_times("03/04/23", "15/04/23", "06/04/23"), "unreadable time.*--time-format"),
        (with_times(45110, 45127, 45111), "--time-format spreadsheet"),
        (CLEAN.replace("b,", "é,").encode("latin-1"), "not UTF-8"),
        ("user,time\n", "no events"),
        ("", "no events"),
        ("user,time,source\n" + "".join(f"1,2023-07-03,{n}\n" for n in range(300)), "limit is 256"),
    ],
)
def test_a_bad_log_gets_one_message_and_leaves_nothing(read, tmp_path, text, message):
    with pytest.raises(HabitusError, match=message):
        read(text)
    assert [file.name for file in tmp_path.iterdir()] == ["log.csv"]


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl", "log.xlsx"])
def test_a_file_in_the_wrong_format_is_named(read, name):
    with pytest.raises(HabitusError, match=name):
        read(CLEAN, name)

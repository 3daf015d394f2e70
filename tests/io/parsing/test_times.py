"""A time is read rightly in any spelling, or else refused."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from saved_logs import CLEAN, FRAME, TIMES, assert_is_clean, times_of, with_times

from habitus import HabitusError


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


@pytest.mark.parametrize(
    "later", ["2023-07-20", "20230720", "1689811200000", "20/07/2023", "7/20/2023 12:00 AM"]
)
def test_a_spelling_that_changes_far_down_a_file_is_read(read, later):
    store = read("user,time\n" + "1,1689811200\n" * 30_000 + f"1,{later}\n" * 3)
    assert len(store) == 30_003 and set(store.time) == {1_689_811_200_000_000}


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ("20/07/2023", "07/20/2023", "mix day first"),
        ("20.07.2023", "07/08/2023", "ambiguous: '07/08/2023'"),
        ("2023-07-20", "45127", "row 30,001, with a missing or unreadable time"),
        ("1689811200", "0", "row 30,001"),
        ("20230720", "20231399", "row 30,001"),
    ],
)
def test_or_else_it_is_refused(read, first, later, message):
    with pytest.raises(HabitusError, match=message):
        read("user,time\n" + f"1,{first}\n" * 30_000 + f"1,{later}\n")


def test_seconds_from_a_logs_own_start_are_not_dates(read):
    seconds = [0, 5, 86_400 * 10, 20_230_720, 30_000_000]
    assert (read(pd.DataFrame({"user": 1, "time": seconds})).time // 10**6).tolist() == seconds


@pytest.mark.parametrize("name", ["date", "time"])
@pytest.mark.parametrize(
    ("numbers", "spelling", "first"),
    [
        ([202211, 202212, 202301], "%Y%m", "2022-11-01"),
        ([2019, 2020, 2021], "%Y", "2019-01-01"),
        ([230720, 230801, 240101], "%y%m%d", "2023-07-20"),
        ([13072023, 25072023, 31122023], "%d%m%Y", "2023-07-13"),
        ([23072000, 23073123], "%y%m%d%H", "2023-07-20"),
        ([2023201, 2023365], "%Y%j", "2023-07-20"),
        ([202329, 202352], "%G%V", "2023-07-17"),
        ([19558, 19559, 19600], "days", "2023-07-20"),
    ],
)
def test_numbers_from_a_calendar_are_not_seconds(read, name, numbers, spelling, first):
    frame = pd.DataFrame({"user": 1, name: numbers})
    for log in (frame, frame.to_csv(index=False)):
        with pytest.raises(HabitusError, match=f"--time-format '?{spelling}"):
            read(log)
        assert times_of(read(log, time_format=spelling))[0] == pd.Timestamp(first)


@pytest.mark.parametrize(
    "spell",
    [
        lambda t: (t - pd.Timedelta(hours=7)).strftime("%Y-%m-%d %H:%M:%S.000 -0700"),
        lambda t: (t + pd.Timedelta(hours=2)).strftime("%Y-%m-%d %H:%M:%S.0000000 +02:00"),
        lambda t: t.strftime("%Y-%m-%d %H:%M:%S.000 Z"),
        lambda t: t.tz_localize("UTC").tz_convert("Asia/Tokyo").as_unit("ns"),
    ],
)
def test_zoned_times_as_warehouses_and_frames_give_them(read, spell, tmp_path):
    frame = FRAME.assign(time=spell(TIMES))
    frame.to_parquet(tmp_path / "log.parquet")
    for log in (frame, pl.from_pandas(frame), pa.table(frame), tmp_path / "log.parquet"):
        assert times_of(read(log)) == list(TIMES)

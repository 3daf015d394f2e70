"""Files and frames as tools really write them are read rightly, or refused by name."""

import bz2
import decimal
import gzip
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from logs import stored_rows

import habitus
from habitus import HabitusError

TIMES = pd.date_range("2024-05-13 06:10", periods=6, freq="31h7min")
FRAME = pd.DataFrame({"user": [1, 2, 3] * 2, "time": TIMES, "item": list("abcdef")})
CSV = FRAME.to_csv(index=False)


@pytest.fixture
def read(tmp_path):
    def read(log, name="log.csv", **options):
        if isinstance(log, str):
            (tmp_path / name).write_text(log, encoding="utf-8")
            log = tmp_path / name
        return habitus.ingest(log, tmp_path / "store", **options)

    return read


def times_of(store):
    return sorted(stored_rows(store).time)


def with_items(separator, **items):
    rows = [("user", "time", "item"), *FRAME.astype(str).to_numpy()]
    return "".join(separator.join([*row[:2], items.get(row[2], row[2])]) + "\n" for row in rows)


@pytest.mark.parametrize(
    "items",
    [{"b": '"Blue'}, {"b": '"Blue', "e": 'Vinyl 7"'}, {"c": '"Rain" (demo)'}, {"f": '"'}],
)
def test_a_quote_in_tsv_is_text(read, items):
    store = read(with_items("\t", **items), "log.tsv")
    assert times_of(store) == list(TIMES)
    assert set(store.names("item").to_pylist()) == {items.get(name, name) for name in "abcdef"}


@pytest.mark.parametrize("separator", [",", "\t"])
def test_cells_that_are_properly_quoted_stay_so(read, separator):
    items = ['say "hi"', "two\nlines, and more, too", "tab\tinside", '"', "x,y", "z"]
    store = read(FRAME.assign(item=items).to_csv(index=False, sep=separator))
    assert store.names("item").to_pylist() == sorted(items)


@pytest.mark.parametrize("rows_above", [0, 30_000])
@pytest.mark.parametrize("items", [{"b": '"Blue'}, {"b": '"Blue', "e": 'Vinyl 7"'}])
def test_a_quote_that_would_swallow_rows_of_csv_is_refused(read, items, rows_above):
    text = with_items(",", **items).replace("\n", "\n" + "9,2024-05-01,x\n" * rows_above, 1)
    with pytest.raises(HabitusError, match="quote"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        'user, time, item\n1, 2024-05-13, "a\n2, 2024-05-14, b\n3, 2024-05-15, c"\n',
        'user,time,item,x,y\n1,2024-05-13,"a,,\n2,2024-05-14,b,,\n3,2024-05-15,c",,\n',
        'user;time;item;x\n1;2024-05-13;"a\n\n2;2024-05-14;b"\n',
    ],
)
def test_however_the_rows_are_laid_out(read, text):
    with pytest.raises(HabitusError, match="would swallow the rows"):
        read(text)


@pytest.mark.parametrize(
    ("date", "clock", "spelling"),
    [
        ("Date", "Time", "%H:%M"),
        ("order_date", "order_time", "%H:%M:%S"),
        ("event_date", "event_time", "%I:%M %p"),
        ("InvoiceDate", "time_of_day", "%H:%M"),
    ],
)
@pytest.mark.parametrize("day", ["%Y-%m-%d", "%d/%m/%Y", "%Y%m%d", "%m/%d/%Y 12:00:00 AM"])
def test_a_date_and_a_time_of_day_make_one_time(read, date, clock, spelling, day):
    frame = pd.DataFrame({"user": 1, date: TIMES.strftime(day), clock: TIMES.strftime(spelling)})
    assert times_of(read(frame.to_csv(index=False))) == list(TIMES)


def test_typed_dates_and_times_of_day(read, tmp_path):
    for clock in (TIMES.time, TIMES - TIMES.normalize()):
        frame = pd.DataFrame({"user": 1, "date": TIMES.date, "time": clock})
        frame.to_parquet(tmp_path / "log.parquet")
        assert times_of(read(frame)) == times_of(read(tmp_path / "log.parquet")) == list(TIMES)
    frame.assign(time=TIMES.time).to_excel(tmp_path / "log.xlsx")
    assert times_of(read(tmp_path / "log.xlsx")) == list(TIMES)
    hourly = pd.DataFrame({"user": 1, "date": TIMES.date, "hour": TIMES.hour})
    assert times_of(read(hourly)) == list(TIMES.floor("h"))
    assert times_of(read(hourly, columns={"clock": ""})) == list(TIMES.normalize())
    whole = pd.DataFrame({"user": 1, "order_date": TIMES, "hour": TIMES.hour})
    assert times_of(read(whole)) == list(TIMES)


@pytest.mark.parametrize("name", ["date", "timestamp", "started"])
def test_a_duration_called_time_is_not_taken_for_the_time(read, name):
    frame = pd.DataFrame({"user": 1, name: TIMES.date, "time": range(30, 36)})
    with pytest.raises(HabitusError, match=rf"'time' holds small numbers.*--column time={name}"):
        read(frame)
    assert times_of(read(frame, columns={"time": name})) == list(TIMES.normalize())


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


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h", "min"])
def test_a_period_is_its_start(read, frequency, tmp_path):
    frame = FRAME.assign(time=TIMES.to_period(frequency))
    frame.to_parquet(tmp_path / "log.parquet")
    for log in (frame, pa.table(frame), tmp_path / "log.parquet"):
        assert times_of(read(log)) == list(frame.time.dt.start_time)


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


def test_columns_of_odd_types_do_not_spoil_a_frame(read):
    halves = np.arange(6, dtype=np.float16)
    frames = [
        FRAME.assign(
            value=halves, month=TIMES.to_period("M"), band=pd.cut(range(6), 2), z=1j,
            rare=pd.arrays.SparseArray([0] * 6),
        ),
        pa.table(FRAME).append_column("value", pa.array(halves)).append_column(
            "exact", pa.array([decimal.Decimal(1)] * 6, pa.decimal256(50, 2))
        ),
        pl.from_pandas(FRAME).with_columns(
            pl.col("user").cast(pl.Int128), value=pl.Series(halves),
            thing=pl.Series([object()] * 6, dtype=pl.Object),
        ),
    ]  # fmt: skip
    for frame in frames:
        rows = stored_rows(read(frame)).sort_values("time")
        assert rows[["user", "value"]].astype(int).T.values.tolist() == [[1, 2, 3] * 2, [*range(6)]]


def test_lazy_frames_queries_and_chunks(read, tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    with duckdb.connect() as db, pd.read_csv(tmp_path / "a.csv", chunksize=4) as chunks:
        for log in (pl.from_pandas(FRAME).lazy(), db.from_df(FRAME), chunks):
            assert times_of(read(log)) == list(TIMES)
    with pytest.raises(HabitusError, match="not a postgresql:// address") as refusal:
        habitus.inspect("postgresql://ada:secret@localhost/shop")
    assert "secret" not in str(refusal.value)


def test_an_object_is_no_id(read):
    lines = (json.dumps({"user": {"id": 1, "tier": n}, "time": "2024-05-13"}) for n in range(3))
    with pytest.raises(HabitusError, match=r"such as user\.id"):
        read("\n".join(lines), "log.jsonl")
    with pytest.raises(HabitusError, match="'user' holds STRUCT in some rows"):
        read('{"user": {"id": 1}, "time": 1e9}\n{"user": 2, "time": 1e9}\n', "log.jsonl")


def test_a_user_column_that_is_mostly_empty_points_to_the_others(read):
    with pytest.raises(HabitusError, match=r"5 of 6 rows.*--column user=NAME"):
        read(FRAME.assign(user=["m", *[None] * 5], pseudo_id=FRAME.user))


@pytest.mark.parametrize("absent", [r"\N", "NULL", "null", "None", "#REF!", "(not set)", "Total"])
def test_what_stands_for_no_id_is_no_user(read, absent):
    text = CSV + f"{absent},2024-05-13,a\n" * 2 + "1,2024-05-13,\\N\n"
    with pytest.raises(HabitusError, match=r"2 of 9 rows.*no user"):
        read(text)
    store = read(text, skip_bad_rows=True)
    assert store.users["user"].to_pylist() == [1, 2, 3]
    assert store.names("item").to_pylist() == list("abcdef")


def test_among_names_such_a_word_is_a_name(read):
    assert len(read(FRAME.assign(user=["ada", "nan", "None"] * 2)).users) == 3


def test_an_app_id_that_never_changes_is_no_item(read):
    frame = FRAME.drop(columns="item").assign(app_id=77)
    assert read(frame).summary()["unused_columns"] == ["app_id"]
    later = frame[:1].assign(time=pd.Timestamp("2024-06-01"))
    assert read(later, append=True).summary()["items"] == 0
    with pytest.raises(HabitusError, match="'app_id' had one value"):
        read(later.assign(app_id=78), append=True)
    assert read([frame, later.assign(app_id=78)]).summary()["items"] == 2
    assert read(frame, columns={"item": "app_id"}).summary()["items"] == 1
    with pytest.raises(HabitusError, match="--column item=product_name"):
        read(frame.assign(product_name=FRAME.item))
    assert read(FRAME.assign(item="only")).summary()["items"] == 1


def test_headers_that_repeat(read):
    assert times_of(read(CSV + "\ufeff" + CSV)) == sorted([*TIMES, *TIMES])
    with pytest.raises(HabitusError, match="2 columns named 'item'"):
        read(pd.concat([FRAME, FRAME.item], axis=1).to_csv(index=False))


def test_a_folder_is_read_through_links_and_every_compression(read, tmp_path, capsys):
    (logs := tmp_path / "logs").mkdir()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    parts = [FRAME[first : first + 2].to_csv(index=False).encode() for first in (0, 2, 4)]
    (logs / "A.CSV.GZ").write_bytes(gzip.compress(parts[0]))
    (logs / "b.csv.bz2").write_bytes(bz2.compress(parts[1]))
    (elsewhere / "c.csv").write_bytes(parts[2])
    (logs / "day=3").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(logs)
    (logs / "notes.md").write_text("Exported nightly.")
    assert times_of(read(logs)) == list(TIMES)
    assert "notes.md" in capsys.readouterr().err

    for name in ("000000_0", "part-1.avro", "d.csv.xz", "d.csv.1"):
        (logs / name).write_text(CSV)
        with pytest.raises(HabitusError, match=f"{name} may hold events"):
            read(logs)
        (logs / name).unlink()
    (logs / "day=4").symlink_to(tmp_path / "unmounted")
    with pytest.raises(HabitusError, match="day=4 is a link"):
        read(logs)


@pytest.mark.parametrize(
    ("kind", "mark"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Hudi", ".hoodie/a"),
    ],
)
def test_a_lake_tables_files_are_refused(read, kind, mark, tmp_path):
    for file in (data := tmp_path / "lake" / "data" / "a.parquet", tmp_path / "lake" / mark):
        file.parent.mkdir(parents=True)
        file.write_text("{}")
    pq.write_table(pa.table(FRAME), data)
    for log in (tmp_path / "lake", tmp_path / "lake" / "**" / "*.parquet", data):
        with pytest.raises(HabitusError, match=f"lake is an? {kind} table"):
            read(log)


def test_hidden_sheets_are_left_out_and_named(read, tmp_path, capsys):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        for name in ("Now", "Draft"):
            FRAME.assign(item=name).to_excel(book, sheet_name=name)
        book.sheets["Draft"].sheet_state = "hidden"
    assert read(tmp_path / "log.xlsx").names("item").to_pylist() == ["Now"]
    assert "'Draft'" in capsys.readouterr().err


def test_the_memory_for_sorting_can_be_lowered(read, monkeypatch):
    from habitus.io.sql import connect, one_row

    monkeypatch.setenv("HABITUS_MEMORY", "200MiB")
    with connect() as db:
        assert one_row(db, "SELECT current_setting('memory_limit')") == ("200.0 MiB",)
    assert times_of(read(CSV)) == list(TIMES)
    monkeypatch.setenv("HABITUS_MEMORY", "plenty")
    with pytest.raises(HabitusError, match="HABITUS_MEMORY"):
        read(CSV)

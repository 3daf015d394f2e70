"""Logs in every shape give one store, and no row goes missing unannounced."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from logs import CUTOFF, QUICK, START, matrix, random_log, stored_rows

import habitus
from habitus import HabitusError
from habitus.io.user_tables import read_user_table

WRITERS = {
    "csv": lambda table, file: table.to_csv(file, index=False),
    "tsv.gz": lambda table, file: table.to_csv(file, sep="\t", lineterminator="\r\n"),
    "txt": lambda table, file: table.to_csv(file, sep=";", decimal=",", encoding="utf-8-sig"),
    "jsonl": lambda table, file: table.to_json(
        file, orient="records", lines=True, date_format="iso"
    ),
    "parquet": lambda table, file: table.to_parquet(file),
    "xlsx": lambda table, file: table.to_excel(file, index=False, startrow=2),
}


@pytest.fixture
def read(tmp_path):
    def read(log, **options):
        if isinstance(log, str) and "\n" in log:
            (tmp_path / "log.csv").write_text(log, encoding="utf-8")
            log = tmp_path / "log.csv"
        return habitus.ingest(log, tmp_path / "store", **options)

    return read


@pytest.fixture(scope="module")
def model(store):
    return habitus.pretrain(store, until=CUTOFF, **QUICK)


def assert_same_store(one, other):
    pd.testing.assert_frame_equal(stored_rows(one), stored_rows(other))
    assert one.users.equals(other.users)


@pytest.mark.parametrize("seed", range(5))
def test_order_splits_formats_and_later_events_never_change_a_vector(model, seed, tmp_path):
    rng, log = np.random.default_rng(seed), random_log(25, seed)
    later = random_log(30, seed + 1).assign(time=lambda x: x.time + (CUTOFF - START), item="new")
    events = pd.concat([log, later]).sample(frac=1, random_state=seed)
    for part, rows in events.groupby(rng.integers(4, size=len(events))):
        suffix = rng.choice(list(WRITERS))
        WRITERS[suffix](rows[rng.permutation(rows.columns)], tmp_path / f"{part}.{suffix}")
    assert model.embed(tmp_path, at=CUTOFF).equals(model.embed(log[log.time < CUTOFF], at=CUTOFF))


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_table_about_users_is_the_same_in_every_format(suffix, tmp_path):
    table = pd.DataFrame(
        {
            "User ID": ["007", "7", "用户"],
            "at": START,
            "age": [30.5, None, 2],
            "paid": [True, False, True],
            "joined": pd.to_datetime(["1970-01-02", "1970-01-03", None]),
            'a "b"; --': ["NA", None, "x"],
        }
    )
    WRITERS[suffix](table, tmp_path / f"users.{suffix}")
    found = read_user_table(tmp_path / f"users.{suffix}", "table", {}, "vectors")
    assert (found.ids.to_pylist(), set(found.at)) == (["007", "7", "用户"], {START.value // 1000})
    assert {name: column.to_pylist() for name, column in found.columns.items()} == {
        "age": [30.5, None, 2],
        "paid": [1, 0, 1],
        "joined": [*table.joined[:2].dt.tz_localize("UTC"), None],
        'a "b"; --': ["NA", None, "x"],
    }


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


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_folder_as_spark_writes_it(log, read, form, tmp_path):
    log = log.assign(source=log.source.replace({"shop": "app store/ios", "centre": None}))
    folder = tmp_path / "user=nobody" / "events"
    table = pa.Table.from_pandas(log.assign(date=log.time.dt.day // 10))
    ds.write_dataset(
        table, folder, format=form, partitioning=["date", "source"], partitioning_flavor="hive"
    )
    assert (folder / "date=0" / "source=__HIVE_DEFAULT_PARTITION__").is_dir()
    for name in ("_SUCCESS", ".part-0.crc", "_temporary/0/part-0.csv"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("user,time\n1,1\n")
    expected = habitus.ingest(log, folder / "store")  # an earlier output is no part of the log
    assert_same_store(read(folder), expected)
    assert_same_store(read(folder / "*" / "*" / f"*.{form}"), expected)


def test_a_file_for_each_source_and_a_table_of_categories(log, store, read, tmp_path):
    frames = {
        source: rows.drop(columns=["source", "category"]) for source, rows in log.groupby("source")
    }
    for source, frame in frames.items():
        frame.to_csv(tmp_path / f"{source}.csv", index=False)
    categories = log[["item", "category"]].dropna().astype({"item": int})
    assert_same_store(read(frames, categories=categories), store)
    files = [f"{source}={tmp_path / source}.csv" for source in frames]
    assert_same_store(read(files, categories=categories), store)
    assert read(frames, categories=categories[categories.item != 1]).summary()[
        "events_without"
    ] == {
        "item": log.item.isna().sum(),
        "category": (log.item.isna() | (log.item == "1")).sum(),
    }
    with pytest.raises(HabitusError, match="item '1' in both 'a' and 'b'"):
        read(log, categories=pd.DataFrame({"item": 1, "category": ["a", "b"]}))


def test_data_frames_as_people_hold_them(log, store, read):
    table = pa.Table.from_pandas(log)
    for frame in (log.set_index(["user", "time"]), table.to_reader(), pl.from_pandas(log)):
        assert_same_store(read(frame), store)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,250.50", "1,250", "-3"], [1250.5, 1250, -3]),
        (["1.250,50", "1.250", "0,5"], [1250.5, 1250, 0.5]),
        (["12,5", "1.250", "1 250 000"], [12.5, 1250, 1_250_000]),
        (["$12.50", "1.250", "1e3"], [12.5, 1.25, 1000]),
        (["1.250", "#N/A", "-inf"], [1.25, np.nan, np.nan]),
        (["\N{MINUS SIGN}2", "#DIV/0!", "3"], [-2, np.nan, 3]),
    ],
)
def test_the_whole_column_settles_the_decimal_mark(read, cells, values):
    store = read(
        "user,time,value\n" + "".join(f'{n},2023-07-20,"{c}"\n' for n, c in enumerate(cells))
    )
    np.testing.assert_array_equal(store.column("value"), values)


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


def test_ids_saved_as_floats_are_whole_and_rounded_ones_are_refused(read, tmp_path):
    assert read("user,time\n101.0,2023-07-20\n7.0,2023-07-20\n").users["user"].to_pylist() == [
        7,
        101,
    ]
    assert len(read("user,time\n1.0,2023-07-20\n1,2023-07-20\n").users) == 2
    long_ids = pd.DataFrame({"user": [1234567890123456789.0], "time": START})
    long_ids.to_excel(tmp_path / "log.xlsx")
    for log in ("user,time\n1.23457E+18,2023-07-20\n", long_ids, tmp_path / "log.xlsx"):
        with pytest.raises(HabitusError, match=r"has been rounded.*as text"):
            read(log)


def test_sql_in_names_paths_and_ids_stays_text(tmp_path):
    sql = 'x\'); DROP TABLE "checked"; --'
    (folder := tmp_path / sql / f"action={sql}").mkdir(parents=True)
    frame = pd.DataFrame({sql: [sql, "b"], "time": START, "item": sql})
    frame.to_csv(folder / f"{sql}.csv", index=False)
    for _ in range(2):
        store = habitus.ingest(
            {sql: folder.parent}, tmp_path / "it's", append=True, columns={"user": sql}
        )
    assert stored_rows(store).iloc[1][["user", "source", "action", "item"]].tolist() == [sql] * 4
    assert habitus.forget(store, [sql])["events"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "user,time,item\n1,2023-07-20," + "x" * 4097 + "\n",
            "4,097 characters long.*limit is 4,096",
        ),
        ("user,time,item\n1,2023-07-20," + "x" * 3_000_000 + "\n", "log.csv"),
        ("user,time" + ",c" * 5000 + "\n1,2023-07-20\n", "5,002 columns.*limit is 5,000"),
        ("user,time,action\n" + "".join(f"1,1,{n}\n" for n in range(10_001)), "limit is 10,000"),
        ('user,time,item\n1,2023-07-20,"a\n2,2023-07-20,b\n', "log.csv"),
    ],
    ids=["field", "line", "columns", "actions", "unclosed quote"],
)
def test_past_a_limit_a_log_is_refused(read, text, message):
    with pytest.raises(HabitusError, match=message):
        read(text)


def test_every_command_accounts_for_the_rows(log, model, tmp_path):
    bad = pd.concat([log, log[:3], log[:2].assign(time=pd.NaT)])
    expected = {"rows_read": len(bad), "rows_skipped": 2, "duplicates": bad[:-2].duplicated().sum()}
    options = {"skip_bad_rows": True}
    summaries = [
        habitus.inspect(bad, **options),
        habitus.inspect(model, bad, **options),
        habitus.pretrain(bad, **QUICK, **options).summary(),
        habitus.embed(model, bad, tmp_path / "users.parquet", **options),
    ]
    assert all({name: summary[name] for name in expected} == expected for summary in summaries)


def test_a_bad_table_of_users_is_refused(model, store, tmp_path):
    (file := tmp_path / "users.csv").write_text("user,at\n1,2023-07-20\n,2023-07-20\n")
    with pytest.raises(HabitusError, match=r"users.csv: 1 of 2 rows.*no user.*Correct them\.$"):
        model.embed(store, users=file)
    file.write_text("Customers\n\nuser\n1\n")
    assert np.isfinite(matrix(model.embed(store, users=file))).all()


def test_a_stray_word_among_a_profiles_numbers_is_pointed_out(capsys):
    table = pd.DataFrame({"user": [1, 2, 3], "age": ["30", "about 40", "50"]})
    assert read_user_table(table, "profile", {}, "profile").columns["age"].type == pa.string()
    assert "'age' is read as text, since 'about 40'" in capsys.readouterr().err


def test_many_small_files(log, store, read, tmp_path):
    for user, rows in log.groupby("user"):
        rows.dropna(axis=1, how="all").to_parquet(tmp_path / f"{user}.parquet")
    assert_same_store(read(tmp_path / "*.parquet"), store)

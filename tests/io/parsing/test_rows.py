"""Bad rows are refused with one message, or skipped and counted."""

import pandas as pd
import pytest
from logs import CUTOFF, QUICK
from saved_logs import CLEAN, FRAME, assert_is_clean, with_times

import habitus
from habitus import HabitusError


@pytest.fixture(scope="module")
def model(store):
    return habitus.pretrain(store, until=CUTOFF, **QUICK)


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


def test_a_user_column_that_is_mostly_empty_points_to_the_others(read):
    with pytest.raises(HabitusError, match=r"5 of 6 rows.*--column user=NAME"):
        read(FRAME.assign(user=["m", *[None] * 5], pseudo_id=FRAME.user))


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


def test_a_name_of_the_greatest_length_is_kept(read):
    assert read(FRAME.assign(item="x" * 4096)).names("item").to_pylist() == ["x" * 4096]

"""Lists of users, profiles and labels."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from logs import CUTOFF, QUICK, START, matrix
from saved_logs import WRITERS

import habitus
from habitus import HabitusError
from habitus.io.user_tables import read_user_table


@pytest.fixture(scope="module")
def model(store):
    return habitus.pretrain(store, until=CUTOFF, **QUICK)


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


def test_ids_in_a_csv_of_users_take_the_logs_type(model, log, tmp_path):
    (file := tmp_path / "wanted.csv").write_text("Device\n3\n1\n")
    named = {"columns": {"user": "Device"}, "users": file}
    renamed = log.rename(columns={"user": "Device"})
    assert model.embed(renamed, **named)["user"].to_pylist() == [3, 1]
    assert model.embed(renamed.astype({"Device": str}), **named)["user"].to_pylist() == ["3", "1"]


def test_ids_that_have_lost_their_leading_zeros_are_refused():
    table = read_user_table([7, 8, 9, 10], "list", {}, "ids")
    assert table.indices_in(pa.array(["10", "7", "11"]), "list").tolist() == [1, -1, -1, 0]
    with pytest.raises(HabitusError, match=r"3 ids in the list.*leading zeros"):
        table.indices_in(pa.array(["007", "008", "009", "10"]), "list")


def test_dates_that_could_be_cutoffs_must_be_named_or_left_out():
    table = pd.DataFrame({"user": [1], "when": START})
    with pytest.raises(HabitusError, match="--column at=when"):
        read_user_table(table, "list", {}, "rows")
    assert read_user_table(table, "list", {"columns": {"at": ""}}, "rows").at is None
    named = read_user_table(table, "list", {"columns": {"at": "when"}}, "rows")
    assert named.at.tolist() == [START.value // 1000]

"""What a list holds, under each option."""

import re

import numpy as np
import pandas as pd
import pytest
from item_logs import AT, DAY

import habitus
from habitus import HabitusError
from habitus.prediction.recommending import catalogue, lists


def aisles(found):
    return found.item.str[5:].astype(int) % 6


@pytest.fixture(scope="module")
def past(grocer):
    return grocer[grocer.time < AT]


def test_each_user_has_distinct_items_best_first(ask, past):
    found = ask()
    assert list(found) == ["user", "item", "rank", "score", "repeat"]
    assert found["rank"].tolist() == list(range(1, 11)) * 200
    assert not found.duplicated(["user", "item"]).any()
    assert (found.groupby("user").score.diff().dropna() <= 0).all()
    assert found.score.between(0, 1).all()
    had = set(zip(past.user, past.item, strict=True))
    assert found["repeat"].tolist() == [p in had for p in zip(found.user, found.item, strict=True)]


def test_new_lists_hold_all_that_is_left(grocer_store, past, monkeypatch):
    monkeypatch.setattr(catalogue, "POOL", 5)
    monkeypatch.setattr(catalogue, "USERS", 3)  # who have not had most of the items
    found = habitus.recommend(grocer_store, at=AT, horizon="7d", new=True, top=100).to_pandas()
    assert found.merge(past).empty
    assert (found.groupby("user").size() == 60 - past.groupby("user").item.nunique()).all()


def test_a_list_does_not_depend_on_who_else_is_wanted(ask, monkeypatch):
    whole = ask(reasons=2)
    monkeypatch.setattr(lists, "USERS_AT_ONCE", 30)
    pd.testing.assert_frame_equal(ask(reasons=2), whole, atol=1e-4)
    alone = ask(users=[7, 7], reasons=2)
    pd.testing.assert_frame_equal(alone, whole.query("user == 7").reset_index(drop=True), atol=1e-4)


def test_a_stranger_gets_what_is_popular_now(grocer):
    craze = grocer.groupby("user").head(1)[:60].assign(time=AT - DAY / 2, item="craze")
    found = habitus.recommend(pd.concat([grocer, craze]), at=AT, users=[999], reasons=1).to_pandas()
    assert (len(found), found.item[0]) == (10, "craze")
    assert found.reason_1.str.startswith("popular now").all()


def test_allowed_and_excluded_items(ask, tmp_path, capsys):
    (file := tmp_path / "allowed.csv").write_text(
        "item,category\ngood 1,\ngood 2,\nmilk,\n,aisle 0\n"
    )
    found = ask(allow=file, exclude=["good 2", "good 6"], top=20, users=[0, 1, 999])
    wanted = {f"good {n}" for n in (1, *range(0, 60, 6))} - {"good 6"}
    assert found.groupby("user").item.agg(set).tolist() == [wanted] * 3
    assert "--allow: nobody has used 1 of the items, such as 'milk'" in capsys.readouterr().err
    assert ask(exclude=[]).equals(ask())


@pytest.mark.parametrize("new", [False, True])
@pytest.mark.parametrize("cap", [1, 2])
def test_a_cap_leaves_each_category_its_best(ask, new, cap):
    users = [*range(50), 999]
    found = ask(per_category=cap, top=12, new=new, users=users)
    assert found.groupby(["user", aisles(found)]).size().tolist() == [cap] * 6 * len(users)
    free = ask(top=1, new=new, users=users).item.to_numpy()
    assert (found.query("rank == 1").item.to_numpy() == free).mean() > 0.9


def test_a_repeats_reason_has_the_users_own_numbers(ask, past):
    found = ask(top=2, reasons=1)
    times = past.groupby(["user", "item"]).time
    found = found.join(times.nunique().rename("days"), on=["user", "item"]).query("days > 2")
    assert len(found) > 300
    for row in found.itertuples():
        own = times.get_group((row.user, row.item)).drop_duplicates()
        visits, since, unit, gap = re.fullmatch(
            r"used this item on (\d+) visits; most recently (\d+) (day|hour)s? ago; usually every "
            r"(\d+) days",
            row.reason_1,
        ).groups()
        assert int(visits) == len(own)
        assert abs(pd.Timedelta(int(since), unit) - (AT - own.max())) <= DAY / 2
        assert abs(int(gap) - np.ptp(own) / DAY / (len(own) - 1)) <= 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 0}, "--top is from 1 to 500"),
        ({"top": 501}, "--top is from 1 to 500"),
        ({"reasons": 6}, "--reasons is from 0 to 5"),
        ({"per_category": 0}, "--per-category is from 1 to 500"),
        ({"allow": []}, "leave no item"),
        ({"allow": ["milk"]}, "leave no item"),
    ],
)
def test_mistakes(ask, options, message):
    with pytest.raises(HabitusError, match=message):
        ask(**options)

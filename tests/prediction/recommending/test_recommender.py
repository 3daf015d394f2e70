"""Cutoffs, saving, later logs, and logs with little in them."""

import json

import pandas as pd
import pyarrow.parquet as pq
import pytest
from item_logs import AT, DAY

import habitus
from habitus import HabitusError
from habitus.cli.commands import app
from habitus.outputs import read_metadata


def test_nothing_from_the_cutoff_on_matters(grocer, ask):
    past = grocer[grocer.time < AT]
    later = past.sample(900, random_state=0).assign(time=AT, category="aisle 9")
    others = later.assign(user=-1 - later.user, item="a " + later.item)
    options = {"reasons": 2, "per_category": 3}
    for log in (past, pd.concat([past, later, others])):
        found = habitus.recommend(log, at=AT, horizon="7d", **options).to_pandas()
        pd.testing.assert_frame_equal(found, ask(**options), check_exact=True)


def test_only_what_meets_where_is_use(grocer):
    ads = grocer.assign(item="ad " + grocer.item, source="ads")
    log = pd.concat([grocer.assign(source="shop"), ads])
    found = habitus.recommend(log, at=AT, where="source = 'shop'", top=100).to_pandas()
    assert set(found.item) == set(grocer.item)


def test_the_command_saves_what_python_gives(grocer_store, ask, tmp_path, capsys):
    def run(*words):
        output = tmp_path / "lists.parquet"
        arguments = ["recommend", grocer_store.folder, "-o", output, "--at", AT, "--new", *words]
        app(list(map(str, arguments)), standalone_mode=False)
        assert pq.read_table(output).to_pandas().equals(ask(new=True))
        return capsys.readouterr().out

    assert "Users: 200." in run("--horizon", "7d", "--save", tmp_path / "saved")
    summary = json.loads(run("--recommender", tmp_path / "saved", "--json"))
    assert (summary["rows"], summary["listed_repeats"], summary["short_lists"]) == (2000, 0, 0)


def test_a_saved_one_has_no_user_ids(grocer, tmp_path):
    log = grocer.assign(user="person-" + grocer.user.astype(str))
    habitus.Recommender().fit(log).save(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"recommender.json", "fitted.json"}
    assert not any(b"person-" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_later_log_says_what_is_popular_unless_it_is_small(recommender, grocer, capsys):
    craze = grocer.groupby("user").head(1)[:100].assign(time=AT + 6 * DAY, item="craze")
    log, options = pd.concat([grocer, craze]), {"at": AT + 7 * DAY, "users": [0, 999], "top": 99}
    whole = recommender.recommend(log, **options)
    assert whole["item"][61].as_py() == "craze"
    assert read_metadata(whole)["popular_at"] == read_metadata(whole)["at"]
    few = recommender.recommend(log[log.user < 3], **options).to_pandas()
    assert "What is popular is taken from the fit" in capsys.readouterr().err
    assert len(few) == 61 + 60
    assert few.query("item == 'craze'").user.tolist() == [0]


def test_it_refuses_what_it_cannot_answer_fairly(recommender, grocer, tmp_path):
    with pytest.raises(HabitusError, match="recommender was fitted on events up to"):
        recommender.recommend(grocer, at=AT - DAY)
    assert len(recommender.recommend(grocer, at=AT - DAY, users=[0], allow_later_model=True)) == 10
    with pytest.raises(HabitusError, match="a column category, which this one lacks"):
        recommender.recommend(grocer.drop(columns="category"))
    with pytest.raises(HabitusError, match="already fitted, so leave out --horizon"):
        habitus.recommend(grocer, recommender=recommender, horizon="7d")
    with pytest.raises(HabitusError, match="not fitted yet"):
        habitus.Recommender().recommend(grocer)
    (mine := tmp_path / "mine.parquet").write_text("mine")
    with pytest.raises(HabitusError, match="will not be replaced"):
        habitus.recommend(grocer, output=mine)


def test_a_table_of_users_may_give_one_cutoff(grocer_store, ask):
    users = pd.DataFrame({"user": [3, 4], "at": AT})
    found = habitus.recommend(grocer_store, users=users, horizon="7d")
    assert found.to_pandas().equals(ask(users=[3, 4]))
    with pytest.raises(HabitusError, match="one cutoff"):
        habitus.recommend(grocer_store, users=users.assign(at=[AT, AT - DAY]))


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log[log.user == 0],
        lambda log: log.head(3),
        lambda log: log.groupby("user").sample(1, random_state=0),
        lambda log: log.assign(item=log.item.where(log.time > AT + 3 * DAY)),
    ],
    ids=["one user", "three events", "one event each", "items only of late"],
)
def test_a_thin_log_gets_lists(grocer, change):
    log = change(grocer)
    found = habitus.recommend(log, horizon="7d", reasons=1, columns={"item": "item"}).to_pandas()
    assert len(found) == log.user.nunique() * min(10, log.item.nunique())
    assert found.score.between(0, 1).all()
    assert found.reason_1.notna().all()


def test_a_log_that_lacks_something_is_told_what(grocer, capsys):
    with pytest.raises(HabitusError, match="no items to recommend"):
        habitus.recommend(grocer[["user", "time"]])
    with pytest.raises(HabitusError, match="needs the items' categories"):
        habitus.recommend(grocer.head(30).drop(columns="category"), per_category=1)
    with pytest.raises(HabitusError, match="No event before the cutoff counts"):
        habitus.recommend(grocer, at=AT, where=f"time > '{AT}'")
    assert len(habitus.recommend(grocer[grocer.user < 5], horizon="400d")) == 50
    assert "too short to learn 400d ahead" in capsys.readouterr().err

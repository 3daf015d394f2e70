"""`segment`, from a log to its table."""

import numpy as np
import pandas as pd
import pytest
from games import AT
from planted_groups import PLANTED, START, Group, plant, tastes
from sklearn.metrics import adjusted_rand_score

import habitus
from habitus.prediction.segmenting import segmenter

CUTOFF = START + pd.Timedelta(days=90)


def segment(log, **options):
    return habitus.segment(log, predictions=False, **options)


@pytest.mark.parametrize("is_given", [True, False])
@pytest.mark.parametrize(
    "name", ["Three levels of activity", "Three tastes by two rates", "Three times of day"]
)
def test_planted_groups_are_recovered(name, is_given):
    groups, settings = PLANTED[name]
    log, truth = plant(groups, **settings)
    users = segment(log, segments=len(groups) if is_given else None).users
    assert adjusted_rand_score(truth[users["user"]], users["segment"]) > 0.88


def test_two_halves_of_the_users_agree_on_all():
    log, _ = plant([Group(rate=0.7), Group(rate=0.7, stop=0.8)], users=2000, spread=0.9)
    halves = (segment(log[log.user % 2 == half], segments=5) for half in (0, 1))
    first, second = (segment(log, saved=half).users["segment"] for half in halves)
    assert adjusted_rand_score(first, second) > 0.75
    assert np.bincount(first).max() < 0.3 * 2000


def test_events_from_the_cutoff_on_change_nothing():
    log, _ = plant(tastes(3), users=300)
    later = log[:2000].assign(time=CUTOFF, item="a new one", user=lambda t: t.user * 9, value=1e6)
    whole = segment(pd.concat([log, later]), at=CUTOFF, segments=5)
    past = segment(log[log.time < CUTOFF], at=CUTOFF, segments=5)
    assert whole.users == past.users and whole.results == past.results


def test_users_beyond_the_sample_are_placed_a_part_at_a_time(monkeypatch):
    log, truth = plant(tastes(3), items=30)
    monkeypatch.setattr(segmenter, "SAMPLED_USERS", 200)
    monkeypatch.setattr(segmenter, "USERS_AT_ONCE", 170)
    users = segment(log).users
    assert len(users) == 600 and adjusted_rand_score(truth[users["user"]], users["segment"]) > 0.98


def test_a_models_vectors_count_and_are_saved_with_the_segments(game_store, game_model, tmp_path):
    plain = segment(game_store, at=AT, segments=4)
    found = segment(game_store, at=AT, segments=4, model=game_model, output=tmp_path)
    assert found.results["model"] == game_model.id and found.users != plain.users
    assert segment(game_store, at=AT, saved=tmp_path).users == found.users
    with pytest.raises(habitus.HabitusError, match="seen what follows the cutoff"):
        segment(game_store, at="2023-03-01", model=game_model)
    with pytest.raises(habitus.HabitusError, match="leave out --model"):
        segment(game_store, saved=plain, model=game_model)


def test_churn_and_spend_are_the_predictors(shop, shop_model):
    options = {"model": shop_model, "horizon": "14d"}
    found = habitus.segment(shop, segments=3, **options)
    scores = habitus.predict(shop, ["churn", "spend"], **options).to_pandas()
    scores = scores.pivot(index="user", columns="task", values="score")
    users = found.users.to_pandas().set_index("user")
    assert np.allclose(users[["churn", "spend"]], scores.loc[users.index], equal_nan=True)
    for each in found.results["segments"]:
        own = users[users.segment == each["segment"]]
        assert each["active"] == own.churn.count() and each["name"] == own.name.iloc[0]
        assert each["spend"] == pytest.approx(own.spend.mean())
        assert each["churn"] == (pytest.approx(own.churn.mean()) if each["active"] else None)


def test_twelve_users_with_one_event_each_and_no_items():
    log = pd.DataFrame({"user": list("abcdefghijkl"), "time": pd.date_range(START, periods=12)})
    found = habitus.segment(log)
    assert [each["users"] for each in found.results["segments"]] == [6, 6]
    assert "Spend is not predicted" in found.html and 'id="map"' in found.html
    assert found.users.column_names == ["user", "segment", "name"]
    assert "every user had the same outcome" in found.results["notes"][1]


def test_users_who_are_all_alike_are_one_segment():
    log = pd.DataFrame({"user": range(40), "time": START, "value": 5})
    found = habitus.segment(log)
    assert [each["users"] for each in found.results["segments"]] == [40]
    for note, task in zip(found.results["notes"], ("Spend", "Churn"), strict=True):
        assert note.startswith(f"{task} cannot be predicted. All the events")
    assert "too alike" in found.html
    with pytest.raises(habitus.HabitusError, match="only 1 of the 3 segments"):
        segment(log, segments=3)


def test_only_activity_counts():
    log, _ = plant(tastes(2), users=200)
    log["action"] = np.where(log.user % 7, "buy", "look")
    users = segment(log, segments=4, actions=["buy"]).users.to_pandas()
    assert users[users.user % 7 == 0].segment.nunique() == 1
    assert users.equals(segment(log, segments=4, where="action = 'buy'").users.to_pandas())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segments": 1}, "from 2 to 30"),
        ({"horizon": "soon"}, "Cannot read 'soon'"),
        ({"saved": "nowhere"}, "holds no segments"),
        ({"saved": "nowhere", "segments": 3}, "leave out --segments"),
        ({"passive": ["buy"]}, "No event before the cutoff counts"),
    ],
)
def test_a_mistake_is_explained(options, message):
    with pytest.raises(habitus.HabitusError, match=message):
        habitus.segment(plant([Group()], users=20)[0].assign(action="buy"), **options)

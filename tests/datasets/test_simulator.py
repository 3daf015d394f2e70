import pandas as pd
import pytest

import habitus


@pytest.fixture(scope="module")
def simulation():
    return habitus.simulate(1500, seed=3)


@pytest.fixture(scope="module")
def events(simulation):
    events = simulation.events.to_pandas()
    return events.assign(day=(events.time - events.time.min().floor("D")).dt.days)


def test_the_seed_decides_the_log():
    one, again, other = (habitus.simulate(50, days=20, seed=seed) for seed in (0, 0, 1))
    assert one == again
    assert not one.events.equals(other.events)


def test_each_source_has_the_papers_actions(simulation, events):
    assert events.groupby("source").action.agg(set).to_dict() == {
        "gameapps": {"launch", "install", "uninstall"},
        "appstore": {"search", "click"},
        "gamecenter": {"search", "click"},
    }
    assert set(events.user) == set(simulation.profile["user"].to_pylist())


def test_a_game_is_launched_and_uninstalled_only_while_installed(events):
    games = events[events.source == "gameapps"]
    previous = games.groupby(["user", "item"]).action.shift()
    assert set(games.action[previous == "uninstall"]) == {"install"}
    assert set(previous[games.action == "install"].dropna()) == {"uninstall"}


def test_installs_end_funnels_that_cross_sources(events):
    first = events.pivot_table("time", ["user", "item"], "action", "min")
    installed = first.dropna(subset="install")
    assert (installed.click < installed.install).all()
    assert 0.3 < (installed.search < installed.install).mean() < 0.9
    assert 0.05 < len(installed) / first.click.count() < 0.4


def test_players_lapse_and_return(events):
    days = events.groupby("user").day
    assert (days.diff() > 28).groupby(events.user).any().mean() > 0.2
    assert 0.05 < (days.max() < 150).mean() < 0.4


def test_games_are_released_during_the_log(events):
    games = events.groupby("item").agg(first=("day", "min"), users=("user", "nunique"))
    assert ((games["first"] > 60) & (games.users > 100)).sum() >= 3


def test_tastes_last_but_drift(events):
    clicks = events[events.action == "click"]
    fractions = [
        pd.crosstab(month.user, month.category, normalize="index")
        for _, month in clicks.groupby(clicks.day // 30)
    ]
    near, far = (fractions[0].corrwith(later).mean() for later in (fractions[1], fractions[5]))
    assert near > far + 0.03
    assert far > 0.2

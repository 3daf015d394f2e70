"""A simulated log of players, whose names would be markup, and the cutoffs to test it at."""

import pandas as pd

import habitus

UNTIL, AT, END = (pd.Timestamp(day) for day in ("2023-03-21", "2023-04-04", "2023-04-18"))
WINDOW = {"at": AT, "horizon": "14d"}
HOSTILE = '<img src=x onerror="document.title=1">$\\a{0}'
SMALL = {"dim": 16, "epochs": 1, "cuts": 1, "batch_size": 64}


def game_tables():
    """The log and the profile."""
    simulation = habitus.simulate(900, days=80, games=30)
    log = simulation.events.to_pandas()
    # The most adopted game, the users and a source get names that would be markup.
    firsts = log.groupby(["item", "user"]).time.min()
    game = firsts[firsts.between(UNTIL, END)].groupby("item").size().idxmax()
    log = log.replace({"item": {game: HOSTILE}, "source": {"appstore": "<b>shop</b>"}})
    profile = simulation.profile.to_pandas()
    return [table.assign(user="<i>" + table.user.astype(str)) for table in (log, profile)]


def auc_of(evaluation, name, task=0):
    return evaluation.results["tasks"][task]["sets"][name]["estimate"]

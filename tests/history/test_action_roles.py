"""Which actions are launches, installs and uninstalls."""

import pandas as pd
import pytest
from logs import START, open_history

import habitus
from habitus import HabitusError
from habitus.history.action_roles import (
    ROLES,
    assign_roles,
    describe_roles,
)

NOT_NAMED = dict.fromkeys(ROLES)


@pytest.mark.parametrize(
    ("actions", "named", "told"),
    [
        (
            ["App Open", "INSTALLED", "app_remove", "search"],
            {},
            "launch: App Open; install: INSTALLED; uninstall: app_remove; not used: search",
        ),
        (
            ["view", "remove", "download"],
            {},
            "launch: every event; install: the first touch of an item; uninstall: none",
        ),
        (
            ["view"] * 50 + ["open"],
            {},
            "launch: every event; install: the first touch of an item; uninstall: none",
        ),
        (
            ["quiz", "register", "unregister"],
            {"install": ["register"], "uninstall": ["unregister"]},
            "launch: every other event; install: register; uninstall: unregister",
        ),
    ],
)
def test_roles(actions, named, told, tmp_path):
    log = pd.DataFrame({"user": 1, "time": START, "action": actions})
    vocabulary = open_history(habitus.ingest(log, tmp_path))[1]
    assert describe_roles(assign_roles(NOT_NAMED | named, vocabulary), vocabulary) == told


def test_roles_that_cannot_be_are_refused(store):
    with pytest.raises(HabitusError, match=r"'register'.*'click', 'install', 'launch'"):
        habitus.pretrain(store, "mafn", install="register")
    with pytest.raises(HabitusError, match="two roles"):
        habitus.pretrain(store, "mafn", install="click", uninstall="click")

"""The view of app usage, against a replay of the log."""

import numpy as np
import pandas as pd
import pytest
import torch
from logs import CUTOFF, QUICK, START, open_history, random_log, stored_rows

import habitus
from habitus import HabitusError
from habitus.history.action_roles import (
    ROLES,
    UNINSTALL,
    assign_roles,
    role_of_actions,
)
from habitus.history.usage_view import COUNTED, LAUNCHES, UsageView

NOT_NAMED = dict.fromkeys(ROLES)


def replay(rows, cutoff, roles):
    """Launches, changes and retention at a cutoff, as (item, age in days, is uninstall)."""
    launches, changes, installed, last_snapshot = [], [], {}, None
    for row in rows[rows.time < cutoff].itertuples():
        item = None if pd.isna(row.item) else row.item
        event = (item, (cutoff - row.time) / pd.Timedelta(days=1), row.action in roles["uninstall"])
        opens = item is not None and item not in installed
        if row.action in roles["snapshot"]:
            if last_snapshot != row.time:
                installed, last_snapshot = {}, row.time
            opens = item is not None and item not in installed
        elif row.action in roles["uninstall"]:
            changes.append(event)
            installed.pop(item, None)
            opens = False
        elif row.action in roles["install"]:
            changes.append(event)
        elif row.action in roles["launch"] or not roles["launch"]:
            launches.append(event)
            opens = opens and not roles["install"]
            changes += [event] * opens
        else:
            opens = False
        if opens:
            installed[item] = event
    launches = [e for e in launches[:-2] if e[1] <= 3] + launches[-2:]
    changes = [e for e in changes[:-2] if e[1] <= 9] + changes[-2:]
    return [launches[-4:], changes[-5:], list(installed.values())]


def test_the_counted_sequence_has_the_newest_launches_however_old(store):
    history, vocabulary, event_index = open_history(store)
    roles = tuple(role_of_actions(assign_roles(NOT_NAMED, vocabulary), vocabulary).tolist())
    counted = UsageView(roles, 1, 9, 2, 5, 0, counted_length=7).inputs(event_index, history)
    wide = UsageView(roles, 1e4, 9, 7, 5, 0).inputs(event_index, history)
    found, expected = counted.sequence(COUNTED), wide.sequence(LAUNCHES)
    torch.testing.assert_close(
        (found.offsets, found.codes, found.ages), (expected.offsets, expected.codes, expected.ages)
    )


@pytest.mark.parametrize(
    "actions",
    [
        ["launch", "launch", "install", "uninstall", "click"],
        ["view", "buy"],
        ["view", "view", "uninstall"],
        ["launch", "install", "uninstall", "snapshot"],
        ["view", "view", "snapshot"],
    ],
)
def test_the_view_is_a_replay_of_the_log(actions, tmp_path, monkeypatch):
    monkeypatch.setattr("habitus.history.window.CHUNK_ROWS", 100)
    log, rng = random_log(users=25), np.random.default_rng(0)
    store = habitus.ingest(log.assign(action=rng.choice(actions, len(log))), tmp_path)
    history, vocabulary, event_index = open_history(store)
    roles = assign_roles(NOT_NAMED, vocabulary)
    view = UsageView(tuple(role_of_actions(roles, vocabulary)), 3, 9, 4, 5, least_length=2)
    items = [None, *vocabulary.names["item"].to_pylist()]
    users = [own for _, own in stored_rows(store).groupby("user", sort=False)]

    def sequences(batch):
        is_uninstall = (batch.codes.get("role", batch.ages * 0) == UNINSTALL).tolist()
        events = list(
            zip(
                [items[c] for c in batch.codes["item"]],
                batch.ages.tolist(),
                is_uninstall,
                strict=True,
            )
        )
        return [
            events[batch.offsets[i] : batch.offsets[i + 1]] for i in range(len(batch.offsets) - 1)
        ]

    for cutoff in (CUTOFF, START + pd.Timedelta(days=8)):
        cuts = np.full(len(history), cutoff.value // 1000)
        expected = [sequence for own in users for sequence in replay(own, cutoff, roles)]
        assert sequences(view.inputs(event_index, history.until(cuts))) == expected

    end = cutoff + pd.Timedelta(days=3)
    for own, found in zip(
        users, sequences(view.future(event_index, history.since(cuts), cuts)), strict=True
    ):
        later = own[
            (own.time >= cutoff)
            & (own.time < end)
            & own.action.isin(roles["launch"] or ["view", "buy"])
        ]
        assert [item or "" for item, _, _ in found] == later.item.fillna("").tolist()[:4]


def test_windows_are_the_papers_and_grow_on_a_slow_log(log, capsys):
    quick = habitus.pretrain(log, "mafn", **QUICK).config
    assert (quick.short_days, quick.long_days) == (14, 90)
    assert "launch: launch; install: install" in capsys.readouterr().err
    slow = log.assign(time=START + (log.time - START) * 60)
    days = habitus.pretrain(slow, "mafn", **QUICK).config.short_days
    quiet = slow.time.max() - slow.groupby("user").time.max()
    assert (
        (quiet <= pd.Timedelta(days=days)).mean()
        >= 0.75
        > (quiet <= pd.Timedelta(days=days / 2)).mean()
    )


def test_a_snapshot_table_gives_retention_from_its_time_on(log, store, tmp_path):
    snapshot = pd.DataFrame({"user_id": [0, 0, 1], "date": "2023-07-15", "app_id": [1, 2, 1]})
    snapshot.to_csv(tmp_path / "installed.csv", index=False)
    model = habitus.pretrain(log, "mafn", snapshot=tmp_path / "installed.csv", **QUICK)

    def changed_users(at):
        tables = (
            model.embed(log, at, [0, 1, 2], snapshot=given, allow_later_model=True)
            for given in (snapshot, None)
        )
        one, other = (np.array(table["embedding"].to_pylist()) for table in tables)
        return (np.abs(one - other).max(axis=1) > 1e-4).tolist()

    assert changed_users("2023-07-15") == [False, False, False]
    assert changed_users("2023-07-16") == [True, True, False]
    with pytest.raises(HabitusError, match="give --snapshot to `ingest`"):
        model.embed(store, snapshot=snapshot)
    with pytest.raises(HabitusError, match="trained without any"):
        habitus.pretrain(store, "mafn", **QUICK).embed(log, snapshot=snapshot)

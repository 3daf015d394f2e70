"""How a log has changed since training."""

import numpy as np
import pandas as pd
import pytest
from logs import CUTOFF

import habitus
from habitus.model.drift import movement


def test_drift(model, log):
    is_later = log.time >= CUTOFF
    renamed = log.assign(item=log.item.mask(is_later & (log.source == "shop"), "new"))
    same, changed = (habitus.inspect(model, events) for events in (log[~is_later], renamed))
    assert (same["events_since"], same["vectors_moved"]["typical_user"]) == (0, 0)
    assert (
        changed["events_since"] == is_later.sum() and changed["vectors_moved"]["typical_user"] > 0.1
    )
    unseen = ~renamed.item[is_later].dropna().isin(log.item[~is_later])
    assert changed["unseen_share"]["item"] == pytest.approx(unseen.mean(), abs=1e-4)


def test_users_who_came_after_the_cutoff_are_counted(model, log):
    late = log[(log.time >= CUTOFF) & (log.user < 7)]
    usual, more = (
        habitus.inspect(model, events)["new_users"]
        for events in (log, pd.concat([log, late.assign(user=late.user + 1000)]))
    )
    assert usual == (log.groupby("user").time.min() >= CUTOFF).sum()
    assert more == usual + late.user.nunique()


def test_movement_is_in_units_of_the_distance_from_the_mean():
    before = np.array([[3.0, 4], [-3, -4], [4, 3], [-4, -3]])  # each is 5 away
    moves = np.array([[1, 0], [-1, 0], [0, 1], [0, 7]])
    assert movement(before, before + moves) == {"typical_user": 1 / 5, "population": 2 / 5}

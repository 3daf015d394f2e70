import numpy as np
import pytest
from planted_groups import Group, plant, tastes

import habitus
from habitus.history.window import HistoryWindow, resolve_cutoff
from habitus.instants import DAY
from habitus.prediction.segmenting import tastes as module
from habitus.prediction.segmenting.segmenter import ActivityRule, Reader
from habitus.prediction.segmenting.tastes import Taste


def read(log, folder):
    store = habitus.ingest(log, folder / "store")
    activity = ActivityRule(actions=[], passive=[], where=None).on(store, True)
    history = HistoryWindow.before(store, resolve_cutoff(store, None))
    return Reader(activity, 121 * DAY, None, None).read(history).behaviour, store


def test_three_tastes_give_two_axes_with_either_solver(tmp_path, monkeypatch):
    behaviour, store = read(plant(tastes(3), items=150)[0], tmp_path)
    fast = Taste.fit(behaviour, store, "item").of(behaviour, store)
    monkeypatch.setattr(module, "MAX_DENSE", 1000)
    dense = Taste.fit(behaviour, store, "item").of(behaviour, store)
    assert (dense.std(axis=0) > 0.1).sum() == 2
    assert np.allclose(fast @ fast.T, dense @ dense.T, atol=0.01)


@pytest.mark.parametrize("field", ["item", "hour", "day", "category"])
def test_chance_is_no_taste(field, tmp_path):
    behaviour, store = read(plant([Group()])[0], tmp_path)
    taste = Taste.fit(behaviour, store, field)
    assert taste is None or taste.of(behaviour, store).std(axis=0).max() < 0.01


def test_a_name_that_few_users_have_is_not_kept(tmp_path):
    log, _ = plant(tastes(2))
    log.loc[log.user < 4, "item"] = "ann@example.org"
    behaviour, store = read(log, tmp_path)
    assert "ann@example.org" not in Taste.fit(behaviour, store, "item").names

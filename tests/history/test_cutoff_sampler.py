"""Who is drawn, and at which cutoff."""

import numpy as np
import pandas as pd
import pytest
from logs import START, open_history

import habitus
from habitus.history.cutoff_sampler import CutoffSampler
from habitus.instants import DAY
from habitus.methods.forecast.view import FullHistoryView


def test_being_drawn_ignores_the_future(tmp_path):
    """Twins, of whom one goes on for much longer."""
    days = [range(0, 20, 2), range(0, 100, 2)]
    rows = [(user, START + pd.Timedelta(days=day)) for user in range(400) for day in days[user % 2]]
    store = habitus.ingest(pd.DataFrame(rows, columns=["user", "time"]), tmp_path)
    history, _, event_index = open_history(store, START + pd.Timedelta(days=200))
    sampler, rng = CutoffSampler(history, event_index, 25, min_days=5), np.random.default_rng(0)
    plans = sampler.epoch(np.arange(400), 50, rng)
    day = np.array([(plan.cut - store.first_time) / DAY for plan in plans])
    goes_on = np.array([(plan.users % 2).mean() for plan in plans])
    assert len(plans) == 200 and day.min() > 0 and day.max() <= 93.001
    assert goes_on[day < 20].mean() == pytest.approx(0.5, abs=0.03)
    assert goes_on[day > 70].mean() > 0.8

    batch = sampler.batch(plans[0], FullHistoryView(100, 10), rng)
    assert batch.ages.min() > 0 >= batch.future.ages.max() and batch.future.ages.min() > -10
    assert batch.metadata["days_observed"][0] == pytest.approx(98 - day[0], abs=1e-3)

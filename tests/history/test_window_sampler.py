"""What follows a calendar cutoff, against the log's own rows."""

import numpy as np
import pandas as pd
from logs import CUTOFF, open_history

from habitus.history.batch import NO_SOURCE
from habitus.history.cutoff_sampler import HORIZONS, extent
from habitus.history.views import SequenceView
from habitus.history.window_sampler import ITEM_WINDOW, WindowSampler


def test_the_counts_and_the_next_source(log, store):
    history, vocabulary, event_index = open_history(store)
    history, rng = history[history.lengths > 0], np.random.default_rng(0)
    sampler, (start, end) = WindowSampler(history, event_index, 2), extent(history)
    log = log[log.time < CUTOFF].assign(time=(log.time - pd.Timestamp(0)) // pd.Timedelta(1, "us"))
    seen = set()
    for plan in sampler.epoch(np.arange(len(sampler.history)), 16, rng):
        batch = sampler.batch(plan, SequenceView(9), rng)
        users = store.users["user"].take(store.users_of(sampler.history.starts[plan.users]))
        for row, user in enumerate(users.to_pylist()):
            later = log[(log.user == user) & (log.time >= plan.cut)]
            assert (batch.targets.source[row] == NO_SOURCE) == later.empty
            for h, fraction in enumerate(HORIZONS):
                stop = plan.cut + fraction * (end - start)
                counts = [sum(later.source[later.time < stop] == s) for s in vocabulary.sources]
                assert batch.metadata["window_counts"][row, h].tolist() == counts
                assert batch.metadata["is_observed"][row, h] == (stop <= end)
                if h == ITEM_WINDOW:
                    codes = batch.metadata["window_items"][row]
                    found = vocabulary.names["item"].take(codes[codes > 0].numpy() - 1).to_pylist()
                    assert sorted(found) == sorted(later.item[later.time < stop].dropna())
                seen.add((later.empty, stop <= end))
    assert len(seen) == 4

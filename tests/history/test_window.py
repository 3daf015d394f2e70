"""What is before a cutoff."""

import numpy as np

from habitus.history.window import HistoryWindow, resolve_cutoff


def test_rows_of_repeated_and_absent_users_come_once(store):
    rng = np.random.default_rng(0)
    cutoffs = rng.integers(store.first_time, store.last_time, 100)
    history = HistoryWindow.before(store, cutoffs, rng.integers(-1, 30, 100))
    expected = {
        row for pair in zip(history.starts, history.stops, strict=True) for row in range(*pair)
    }
    assert np.concatenate(list(history.rows())).tolist() == sorted(expected)


def test_the_default_cutoff_takes_in_the_last_event(store):
    assert HistoryWindow.before(store, resolve_cutoff(store, None)).lengths.sum() == len(store)

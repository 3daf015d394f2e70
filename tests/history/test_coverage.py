"""How much of a log a vocabulary knows."""

import numpy as np
import pytest
from logs import open_history

from habitus.history.coverage import Coverage
from habitus.history.window import HistoryWindow


@pytest.mark.parametrize("users", [slice(None), slice(1, None)])
def test_the_counts_are_those_of_the_events_in_the_window(store, users):
    """The whole log's are read from its tables of names, and a part's are counted."""
    vocabulary = open_history(store)[1]
    history = HistoryWindow.before(store, store.last_time + 1)[users]
    rows = np.concatenate(list(history.rows()))
    found = Coverage.measure(history, vocabulary, is_selective=False)
    assert found.events == len(rows)
    for field in ("source", "item", "category"):
        stored = store.column(field)[rows]
        is_known = vocabulary.translation(store, field)[stored] > 0
        assert found.known[field] == is_known.sum() > 0
        assert found.unseen[field] == (~is_known & (stored > 0)).sum()

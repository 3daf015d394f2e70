"""A history as one sequence, with its first uses."""

import pandas as pd
import torch
from logs import open_history

from habitus.methods.forecast.view import FullHistoryView


def test_pairs_and_first_uses_hold_when_a_history_is_cut_short(store):
    history, _, event_index = open_history(store)
    full, short = (FullHistoryView(length, 1).inputs(event_index, history) for length in (1000, 5))
    assert torch.equal(short.numeric["first"], full.numeric["first"][full.positions <= 5])
    for batch in (full, short):
        events = pd.DataFrame({"user": batch.segment_ids, **batch.codes})
        assert (events.groupby("pair")[["user", "item"]].nunique() == 1).all(axis=None)
        assert (events.groupby(["user", "item"]).pair.nunique() == 1).all()

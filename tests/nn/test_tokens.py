"""Masking an event."""

import pytest
import torch
from logs import training_batch

from habitus.history.views import SequenceView
from habitus.nn.tokens import hide_items, random_mask


def test_a_hidden_event_shows_neither_its_item_nor_its_category(store):
    torch.manual_seed(0)
    events = training_batch(store, SequenceView(100))
    hidden = random_mask(events, 0.2)
    assert hidden.float().mean() == pytest.approx(0.2, abs=0.06)
    codes = hide_items(events, hidden)
    for field in ("item", "category"):
        assert events.codes[field][hidden].any() and not codes[field][hidden].any()
        assert codes[field][~hidden].equal(events.codes[field][~hidden])

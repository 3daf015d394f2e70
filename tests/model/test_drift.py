"""How a log has changed since training."""

import pytest
from logs import CUTOFF

import habitus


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

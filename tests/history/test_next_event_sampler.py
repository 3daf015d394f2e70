"""Cuts and their targets, against plain filters of the log."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from logs import CUTOFF, START, named_codes, named_rows, open_history, stored_rows

import habitus
from habitus.history.next_event_sampler import NextEventSampler
from habitus.history.sampler import BatchPlan
from habitus.history.views import SequenceView


@pytest.mark.parametrize("cuts", ["auto", "last"])
def test_inputs_precede_the_cut_and_targets_follow_it(store, cuts):
    history, vocabulary, event_index = open_history(store)
    sampler = NextEventSampler(history, event_index, cuts)
    view = SequenceView(1000)
    batch = sampler.batch(
        BatchPlan(np.arange(len(sampler.history))), view, np.random.default_rng(0)
    )
    rows = stored_rows(store).loc[lambda rows: rows.time < CUTOFF]
    users = [own for _, own in rows.groupby("user", sort=False) if own.time.nunique() > 1]
    assert len(users) == len(batch)
    for b, (own, seen) in enumerate(zip(users, batch.offsets.diff().tolist(), strict=True)):
        future = own[seen:]
        cut = future.time.min()
        assert own[:seen].time.max() < cut
        assert cuts == "auto" or cut == own.time.max()
        assert vocabulary.sources[batch.targets.source[b]] in set(future[future.time == cut].source)
        targets = named_codes(vocabulary, {field: c[b] for field, c in batch.targets.codes.items()})
        for source, target in zip(vocabulary.sources, targets, strict=True):
            later = future[future.source == source]
            assert target in (named_rows(later[later.time == later.time.min()]) or [(None,) * 4])


def test_every_event_of_a_basket_is_as_likely_to_be_next(tmp_path):
    times = [START] + [START + pd.Timedelta(days=1)] * 4
    log = pd.DataFrame({"user": 1, "time": times, "item": list("zabcd"), "source": list("xxxxy")})
    history, _, event_index = open_history(habitus.ingest(log, tmp_path))
    sampler = NextEventSampler(history, event_index, "last")
    view = SequenceView(4, "source")
    targets = sampler.batch(BatchPlan(np.zeros(3000, int)), view, np.random.default_rng(0)).targets
    assert Counter(targets.codes["item"][:, 0].tolist()) == pytest.approx(
        {1: 1000, 2: 1000, 3: 1000}, rel=0.1
    )
    assert targets.source.float().mean() == pytest.approx(0.25, abs=0.03)


def test_small_logs_give_several_cuts_a_user_and_large_ones_one(store, monkeypatch):
    history, _, event_index = open_history(store)

    def epoch(cuts):
        sampler = NextEventSampler(history, event_index, cuts)
        return sampler.per_epoch

    assert epoch("auto").mean() > 10
    assert epoch(3).max() == 3
    assert set(epoch("last")) == {1}
    monkeypatch.setattr("habitus.history.sampler.AUTO_EPOCH_EXAMPLES", 50)
    assert set(epoch("auto")) == {1}


def test_one_user_is_always_left_to_train_on(store):
    history, _, event_index = open_history(store)
    sampler = NextEventSampler(history, event_index, "last")
    assert (~sampler.held_out(0.999, seed=0)).sum() == 1

"""Batches and cuts, against plain filters of the log."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from logs import CUTOFF, START, open_history, stored_rows

import habitus
from habitus.history import window as past_module
from habitus.history.next_event_sampler import NextEventSampler
from habitus.history.sampler import BatchPlan
from habitus.history.views import SequenceView
from habitus.history.window import HistoryWindow
from habitus.schema import SCHEMA


def names(vocabulary, codes):
    known = ([None, *vocabulary.names[label].to_pylist()] for label in SCHEMA.categorical)
    columns = [
        np.array(k)[codes[label].numpy()]
        for label, k in zip(SCHEMA.categorical, known, strict=True)
    ]
    return list(zip(*columns, strict=True))


def labels(rows):
    return [
        tuple(None if pd.isna(x) else x for x in row)
        for row in rows[list(SCHEMA.categorical)].to_numpy()
    ]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(past_module, "CHUNK_ROWS", 37)


@pytest.mark.parametrize("by_source", [True, False])
def test_a_batch_holds_the_newest_events_before_the_cutoff(store, by_source):
    history, vocabulary, event_index = open_history(store)
    batch = SequenceView(7, "source" if by_source else None).inputs(event_index, history)
    rows, expected = stored_rows(store), []
    for user in store.users["key"].to_pylist():
        own = rows[(rows.user == user) & (rows.time < CUTOFF)]
        sequences = [own[own.source == s] for s in vocabulary.sources] if by_source else [own]
        expected += [labels(sequence.tail(7)) for sequence in sequences]
    found, offsets = names(vocabulary, batch.codes), batch.offsets.tolist()
    assert [found[offsets[i] : offsets[i + 1]] for i in range(len(offsets) - 1)] == expected


def test_rows_of_repeated_and_absent_users_come_once(store):
    rng = np.random.default_rng(0)
    cutoffs = rng.integers(store.first_time, store.last_time, 100)
    history = HistoryWindow.before(store, cutoffs, rng.integers(-1, 30, 100))
    expected = {
        row for pair in zip(history.starts, history.stops, strict=True) for row in range(*pair)
    }
    assert np.concatenate(list(history.rows())).tolist() == sorted(expected)


def test_the_vocabulary_counts_each_source_before_the_cutoff(log, store):
    history, vocabulary, _ = open_history(store)
    table = vocabulary.not_counting(history[:10]).table.to_pandas()
    found = table[table.label == "item"].set_index(["source", "name"]).events
    places = log.source.map({"centre": 0, "games": 1, "shop": 2})
    known = log.assign(source=places, counts=log.user >= 10)[log.time < CUTOFF]
    expected = known.groupby(["source", "item"]).counts.sum()
    assert found.to_dict() == expected.to_dict()


@pytest.mark.parametrize("cuts", ["auto", "last"])
def test_inputs_precede_the_cut_and_targets_follow_it(store, cuts):
    history, vocabulary, event_index = open_history(store)
    sampler = NextEventSampler(history, event_index, cuts)
    view = SequenceView(1000)
    batch = sampler.batch(
        BatchPlan(np.arange(len(sampler.history))), view, np.random.default_rng(0)
    )
    rows = stored_rows(store).query("time < @CUTOFF")
    users = [own for _, own in rows.groupby("user", sort=False) if own.time.nunique() > 1]
    assert len(users) == len(batch)
    for b, (own, seen) in enumerate(zip(users, batch.offsets.diff().tolist(), strict=True)):
        future = own[seen:]
        cut = future.time.min()
        assert own[:seen].time.max() < cut
        assert cuts == "auto" or cut == own.time.max()
        assert vocabulary.sources[batch.targets.source[b]] in set(future[future.time == cut].source)
        targets = names(vocabulary, {label: c[b] for label, c in batch.targets.codes.items()})
        for source, target in zip(vocabulary.sources, targets, strict=True):
            later = future[future.source == source]
            assert target in (labels(later[later.time == later.time.min()]) or [(None,) * 4])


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

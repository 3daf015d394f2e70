"""Batches, against plain filters of the log."""

from itertools import pairwise

import pytest
from logs import CUTOFF, named_codes, named_rows, open_history, stored_rows

from habitus.history.views import SequenceView, TimedView


@pytest.mark.parametrize("by_source", [True, False])
def test_a_batch_holds_the_newest_events_before_the_cutoff(store, by_source):
    history, vocabulary, event_index = open_history(store)
    batch = SequenceView(7, "source" if by_source else None).inputs(event_index, history)
    rows, expected = stored_rows(store), []
    for user in store.users["key"].to_pylist():
        own = rows[(rows.user == user) & (rows.time < CUTOFF)]
        sequences = [own[own.source == s] for s in vocabulary.sources] if by_source else [own]
        expected += [named_rows(sequence.tail(7)) for sequence in sequences]
    found, offsets = named_codes(vocabulary, batch.codes), batch.offsets.tolist()
    assert [found[offsets[i] : offsets[i + 1]] for i in range(len(offsets) - 1)] == expected


def test_gaps_and_positions_start_afresh_in_each_sequence(store):
    history, _, event_index = open_history(store)
    batch = TimedView(7, "source").inputs(event_index, history)
    for start, stop in pairwise(batch.offsets.tolist()):
        gaps = [1e6, *(-batch.ages[start:stop].diff()).tolist()][: stop - start]
        assert batch.numeric["gap"][start:stop].tolist() == pytest.approx(gaps)
        assert batch.positions[start:stop].tolist() == list(range(stop - start, 0, -1))

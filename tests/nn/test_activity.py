"""The counts of a sequence's events, against one sequence at a time."""

import math
from itertools import pairwise

import pytest
import torch
from logs import training_batch

from habitus.history.views import SequenceView
from habitus.nn import ragged
from habitus.nn.activity import NEVER, SCALES, VISIT_GAP, activity_counts


@pytest.mark.parametrize("few_rows", [0, 10**6])
def test_the_counts(store, monkeypatch, few_rows):
    monkeypatch.setattr(ragged, "FEW_ROWS", few_rows)
    batch, expected = training_batch(store, SequenceView(9, "source")), []
    for start, stop in pairwise(batch.offsets.tolist()):
        ages = batch.ages[start:stop].tolist()
        visits = [age for before, age in pairwise([math.inf, *ages]) if before - age > VISIT_GAP]
        for counted in (ages, visits):
            expected += [sum(math.exp(-age / scale) for age in counted) for scale in SCALES]
        expected += [24 * min(ages, default=NEVER), 24 * max(ages, default=0)]
    assert 0 in batch.offsets.diff()
    torch.testing.assert_close(
        activity_counts(batch), torch.tensor(expected).log1p().view(len(batch), -1)
    )

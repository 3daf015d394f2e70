"""The forecasts of popular items, against one user and one item at a time."""

import math

import torch
from logs import training_batch

from habitus.history.views import SequenceView
from habitus.nn.popular_items import SCALES, TASTE_SCALE, PopularItems


def test_the_log_odds(store):
    torch.manual_seed(0)
    batch, popular = training_batch(store, SequenceView(9, "source")), PopularItems(3, 5, 2)
    popular.codes[:2] = batch.codes["item"].unique()[-2:]  # the third place stays empty
    vectors, activity = torch.randn(len(batch), 5), torch.randn(len(batch), 2)
    expected, users = TASTE_SCALE * popular.taste(vectors), batch.segment_ids // batch.sequences
    for user, (level, *weights) in enumerate(popular.weights(activity).tolist()):
        for place, code in enumerate(popular.codes):
            ages = batch.ages[(users == user) & (batch.codes["item"] == code)].tolist()
            counts = [sum(math.exp(-age / scale) for age in ages) for scale in SCALES]
            expected[user, place] += level + math.sumprod(weights, map(math.log1p, counts))
    torch.testing.assert_close(popular(batch, vectors, activity), expected)

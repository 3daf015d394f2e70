"""How processes share a batch. tests/scale runs real ones."""

import numpy as np
import pytest
import torch

from habitus.training.distributed import DistributedContext


@pytest.mark.parametrize("size", [2, 3, 8])
def test_shards_split_a_batch_with_even_events(size):
    events = np.random.default_rng(0).lognormal(4, 1, 509).clip(max=768).astype(int)
    shards = [
        DistributedContext(torch.device("cpu"), rank, size).shard(events) for rank in range(size)
    ]
    assert sorted(np.concatenate([places for places, _ in shards])) == list(range(509))
    assert sum(share for _, share in shards) == pytest.approx(1)
    totals = [events[places].sum() for places, _ in shards]
    assert max(totals) - min(totals) < events.max()

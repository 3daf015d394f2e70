"""A history as a set of items."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from habitus.history.batch import Batch
from habitus.nn.ragged import extreme_by, sum_by


def distinct_items(events: Batch) -> tuple[Batch, Tensor]:
    """Each sequence's newest event with each item, and a weight for it.

    Weights are of unit length in each sequence, and grow slowly with use, recent use most.
    Events with no known item count as one more item.
    """
    keys = events.owners * 2**32 + events.codes["item"]
    entry, count = keys.unique(return_inverse=True)[1], keys.shape[0]
    is_newest = extreme_by(entry, count, events.rows, "amax", 0)[entry] == events.rows
    use = sum_by(entry, count, events.positions.float().rsqrt())[entry]
    bag = replace(events, numbers={"use": use}).where(is_newest)
    totals = sum_by(bag.owners, bag.offsets.shape[0] - 1, bag.numbers["use"])
    return bag, (bag.numbers["use"] / totals[bag.owners]).sqrt()


def unit_sum(vectors: Tensor, owners: Tensor, size: int, dropout: float, training: bool) -> Tensor:
    """[size, d]: dropout(x / ‖x‖) E, where x marks each owner's rows of E."""
    weights = sum_by(owners, size, torch.ones_like(owners, dtype=torch.float32))[owners].rsqrt()
    return sum_by(owners, size, vectors * F.dropout(weights, dropout, training)[:, None])

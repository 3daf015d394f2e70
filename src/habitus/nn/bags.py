"""A history as a set of items."""

import torch
from torch import Tensor
from torch.nn import functional as F

from habitus.nn.ragged import segment_sum


def unit_sum(
    vectors: Tensor, segment_ids: Tensor, size: int, dropout: float, training: bool
) -> Tensor:
    """[size, d]: dropout(x / ‖x‖) E, where x marks each segment's rows of E."""
    weights = segment_sum(segment_ids, size, torch.ones_like(segment_ids, dtype=torch.float32))[
        segment_ids
    ].rsqrt()
    return segment_sum(segment_ids, size, vectors * F.dropout(weights, dropout, training)[:, None])

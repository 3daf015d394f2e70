"""Contrastive losses: cross-entropies over the other rows of a batch."""

import sys

import torch
from torch import Tensor
from torch.nn import functional as F

from habitus.nn.distributed import all_gather, all_gather_list


def info_nce(
    anchors: Tensor,
    positives: Tensor,
    pool: Tensor,
    shifts: range,
    temperature: float,
    spared: Tensor | None = None,
) -> Tensor:
    """Row i picks its positive from among the rows i + shift of `pool`, by dot product.

    Shifts wrap round the batch, and those that a small batch would repeat are left out. So
    are the pairs that `spared` [B, B] marks.
    """
    anchors, positives, pool = map(all_gather, (anchors, positives, pool))
    rows = torch.arange(len(anchors), device=anchors.device)
    others = (rows[:, None] + rows[shifts.start : shifts.stop]) % max(1, len(rows))
    scores = anchors @ pool.T
    if spared is not None:
        scores = scores.masked_fill(torch.block_diag(*all_gather_list(spared)), -torch.inf)
    logits = torch.column_stack([(anchors * positives).sum(1), scores.gather(1, others)])
    total = F.cross_entropy(logits / temperature, torch.zeros_like(rows), reduction="sum")
    return total / max(1, len(rows))


def contrast(a: Tensor, b: Tensor, temperature: float, spared: Tensor | None = None) -> Tensor:
    """Each row of `a` picks its own from among all the rows of `b`, by cosine."""
    a, b = F.normalize(a, dim=-1), F.normalize(b, dim=-1)
    return info_nce(a, b, b, range(1, sys.maxsize), temperature, spared)

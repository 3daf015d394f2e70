"""Lets a softmax over items say "one that this user has had"."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from habitus.nn.ragged import segment_sum

# An event weighs its position to these powers: from all alike, to little but the newest.
POWERS = (0.0, -1.0, -2.0)
FIRST_GATE = -1.5


class Used(NamedTuple):
    """N events of the rows' histories."""

    rows: Tensor
    items: Tensor
    positions: Tensor  # from 1 at the newest


class RepeatMixture(nn.Module):
    """p(a) = g₀ softmax(a) + Σ_k g_k share_k(a), where the gates g are a softmax of the context,
    and share_k(a) is item a's weighted share of the row's own events."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gates = nn.Linear(dim, 1 + len(POWERS))
        nn.init.zeros_(self.gates.weight)
        self.gates.bias.data = torch.tensor([0.0] + [FIRST_GATE] * len(POWERS))

    def forward(
        self, contexts: Tensor, used: Used, rows: Tensor, items: Tensor, log_softmax: Tensor
    ) -> Tensor:
        """[P]: log p for P distinct pairs of row and item, sorted. `contexts` are [rows, d]."""
        if not len(rows):
            return log_softmax
        positions = used.positions.float()
        weights = torch.stack([positions**power * (used.items > 0) for power in POWERS], dim=1)
        totals = segment_sum(used.rows, len(contexts), weights)
        wanted, keys = rows << 32 | items, used.rows << 32 | used.items
        pair = torch.searchsorted(wanted, keys).clamp(max=len(wanted) - 1)
        matched = segment_sum(pair, len(wanted), weights * (wanted[pair] == keys)[:, None])
        # A row with no history has only the softmax.
        is_closed = nn.functional.pad(totals == 0, (1, 0))
        gates = self.gates(contexts).float().masked_fill(is_closed, -torch.inf).log_softmax(1)
        shares = matched / totals[rows].clamp(min=1e-30)
        return (gates[rows] + torch.column_stack([log_softmax, shares.log()])).logsumexp(1)

"""A loss that asks a vector what its user will do in some windows of time."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.nn.distributed import global_mean


class WindowLoss(nn.Module):
    """For each window, in all and for each source: whether there is an event, and if so how
    many. Counted with the users who have none, "how many" would only repeat "whether"."""

    def __init__(self, width: int, windows: int, sources: int) -> None:
        """Each forecast for all sources starts as one of the input's dimensions. A tree can then
        split on it, where it would need many splits for a direction."""
        super().__init__()
        self.head = nn.Linear(width, (1 + sources) * windows * 2)
        nn.init.eye_(self.head.weight[: windows * 2])

    def forward(self, vectors: Tensor, counts: Tensor, is_observed: Tensor) -> Tensor:
        """From [B, width], the true counts [B, H, S], and which windows were observed [B, H]."""
        counts = torch.cat([counts.sum(2, keepdim=True), counts], dim=2).mT
        logits, amounts = self.head(vectors).float().view(*counts.shape, 2).unbind(-1)
        losses = F.binary_cross_entropy_with_logits(logits, (counts > 0).float(), reduction="none")
        losses = losses + (counts > 0) * F.smooth_l1_loss(amounts, counts.log1p(), reduction="none")
        by_window = losses[:, 0] + losses[:, 1:].mean(1)
        return global_mean((by_window * is_observed).sum(), is_observed.sum())

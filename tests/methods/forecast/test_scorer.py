"""The repeat-aware scorer and its loss."""

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss

from habitus.methods.forecast.scorer import ItemLogits, ranking_loss


def test_the_ranking_loss_is_cross_entropy_at_each_groups_best_intercept():
    torch.manual_seed(0)
    logits, is_repeat = torch.randn(200, 3), torch.rand(200, 3) < 0.4
    uses = torch.rand(200, 3) < (logits + torch.tensor([-2, 0, 1]) + is_repeat).sigmoid()
    expected = 0
    for group in (~is_repeat, is_repeat):
        total = rarer = 0
        for z, y, inside in zip(logits.T, uses.T, group.T, strict=True):
            shifted = (z[inside] + constant for constant in np.arange(-3, 3, 0.1))
            total += min(log_loss(y[inside], s.sigmoid(), normalize=False) for s in shifted)
            rarer += int(min(y[inside].sum(), (~y[inside]).sum()))
        expected += total / (rarer + 1) / 2
    for shift in (0, torch.tensor([3, -2, 0]) * is_repeat):
        assert ranking_loss(ItemLogits(logits + shift, is_repeat), uses).item() == pytest.approx(
            expected, rel=1e-3
        )

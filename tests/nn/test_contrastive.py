"""The contrastive loss, against a cross-entropy over the whole matrix of cosines."""

import pytest
import torch
from torch.nn import functional as F

from habitus.nn.losses.contrastive import contrast


@pytest.mark.parametrize("spares", [False, True])
def test_each_row_picks_its_own(spares):
    torch.manual_seed(0)
    a, b = torch.randn(2, 6, 4)
    spared = (torch.rand(6, 6) < 0.4 * spares).fill_diagonal_(False)
    logits = (F.cosine_similarity(a[:, None], b, dim=-1) / 0.2).masked_fill(spared, -torch.inf)
    expected = F.cross_entropy(logits, torch.arange(6))
    torch.testing.assert_close(contrast(a, b, 0.2, spared if spares else None), expected)

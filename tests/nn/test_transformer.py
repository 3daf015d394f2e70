"""The Transformer and its dropout."""

import pytest
import torch

from habitus.nn.transformer import Dropout, Transformer


def test_a_causal_transformer_hides_later_events():
    torch.manual_seed(0)
    encoder, x = Transformer(8, 2, 2, 0, causal=True), torch.randn(6, 8)
    whole, start = (encoder(x[:1], x[1 : n + 1], torch.tensor([0, n])) for n in (5, 3))
    torch.testing.assert_close(whole[1][:3], start[1])
    assert not torch.allclose(whole[0], start[0])


@pytest.mark.parametrize("fraction", [0.1, 0.7])
def test_dropout_drops_its_fraction_and_keeps_the_mean(fraction):
    torch.manual_seed(0)
    dropped = Dropout(fraction)(torch.ones(50_001, 3))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([fraction] * 3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)

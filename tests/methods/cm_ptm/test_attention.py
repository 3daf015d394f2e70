"""The fused kernel against torch's own attention."""

import pytest
import torch

from habitus.methods.cm_ptm import attention, attention_cpu


def assert_pools_as_torch_does(pool, lengths, sequences, sharpness):
    dim, heads = 8, 3
    offsets = torch.cat([torch.zeros(1, dtype=torch.int64), lengths.cumsum(0)])
    tokens = torch.randn(int(offsets[-1]), dim, requires_grad=True)
    w_q, w_k = (
        (scale * torch.randn(sequences, 2, heads, dim, 4)).requires_grad_()
        for scale in (sharpness, 0.5)
    )
    direction = torch.randn(len(lengths) // sequences, sequences, 2, heads, dim)
    results = []
    for each in (pool, attention.pool_grouped):
        pooled = each(tokens, offsets, w_q, w_k)
        results.append([pooled, *torch.autograd.grad(pooled, [tokens, w_q, w_k], direction)])
    for fused, grouped in zip(*results, strict=True):
        assert (fused - grouped).norm() < 1e-4 * grouped.norm()


@pytest.mark.parametrize("sequences", [1, 2, 5])
@pytest.mark.parametrize("sharpness", [0.1, 10])
@pytest.mark.parametrize("room", [0, 1, 4], ids=["none kept", "some kept", "all kept"])
def test_the_cpu_kernel(sequences, sharpness, room, monkeypatch):
    torch.manual_seed(sequences)
    lengths = (150 ** torch.rand(40 * sequences)).long()
    scores = 3 * int(lengths.view(40, -1).sum(1).square().sum())  # most, not all, of what is kept
    monkeypatch.setattr(attention_cpu, "MAX_KEPT_FLOATS", room * scores)
    assert_pools_as_torch_does(attention_cpu.pool_fused, lengths, sequences, sharpness)

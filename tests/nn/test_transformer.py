"""The Transformer and its dropout."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from habitus.nn.bucketing import LengthBucketedEncoder
from habitus.nn.topic_path import open_topic_paths
from habitus.nn.transformer import Dropout, Layer, Transformer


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


def assert_fused_as_grouped(encoder, lengths, only_first):
    dim = encoder.norm.weight.shape[0]
    for weights in encoder.parameters():
        weights.data += 0.3 * torch.randn_like(weights)
    offsets = F.pad(lengths.cumsum(0), (1, 0))
    inputs = [torch.randn(n, dim, requires_grad=True) for n in (len(lengths), int(offsets[-1]))]
    results = []
    for forward in (Transformer.forward, LengthBucketedEncoder.forward):
        torch.manual_seed(0)
        states = torch.cat(forward(encoder, *inputs, offsets, only_first))
        wanted = [*inputs, *encoder.parameters()]
        results.append([states, *torch.autograd.grad(states, wanted, torch.randn_like(states))])
    for fused, grouped in zip(*results, strict=True):
        assert (fused - grouped).norm() < 1e-4 * grouped.norm()


@pytest.mark.parametrize(("dim", "heads"), [(6, 3), (32, 2), (75, 1)])
@pytest.mark.parametrize("only_first", [False, True])
def test_the_cpu_kernel(dim, heads, only_first):
    torch.manual_seed(dim)
    lengths = (300 ** torch.rand(40)).long() - 1
    assert_fused_as_grouped(Transformer(dim, heads, 2, 0), lengths, only_first)


@pytest.mark.parametrize("topics", [5, 24])
def test_the_cpu_kernel_with_topics(topics):
    torch.manual_seed(0)
    encoder = Transformer(32, 2, 2, 0)
    open_topic_paths(encoder, torch.arange(32) < topics)
    encoder.norm.weight.data.fill_(0.5)  # real topics are smaller than these, which would saturate
    assert_fused_as_grouped(encoder, torch.tensor([0, 3, 40]), only_first=False)


def test_topics_pass_through_as_a_mean():
    torch.manual_seed(0)
    encoder, x = Transformer(8, 2, 1, 0), torch.randn(6, 8)
    open_topic_paths(encoder, torch.arange(8) < 4)
    x[:, :4] = x[0, :4]
    states = torch.cat(encoder(x[:1], x[1:], torch.tensor([0, 5])))
    torch.testing.assert_close(states[:, :4], 5 * x[:, :4])


def test_the_cpu_kernel_drops_what_torch_does(monkeypatch):
    def keeps(self, *shape):
        return np.resize(np.arange(7 * 9) % 7 > 1, shape).view(np.uint8)

    monkeypatch.setattr(Dropout, "keeps", keeps)
    torch.manual_seed(0)
    assert_fused_as_grouped(Transformer(9, 3, 2, 0.3), torch.tensor([13]), only_first=False)


def test_the_cpu_kernel_gives_the_same_bits_on_any_number_of_threads(monkeypatch):
    torch.manual_seed(0)
    layer, x = Layer(16, 2, 0, conditioned=False), torch.randn(4000, 16)
    gradients = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        states = layer.fused(x, torch.arange(0, 4001, 50), only_first=False)
        gradients.append(torch.autograd.grad(states, list(layer.parameters()), x))
    assert all(map(torch.equal, *gradients, strict=True))

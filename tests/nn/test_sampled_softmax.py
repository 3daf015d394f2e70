"""The sample of negatives, and the softmax that it estimates."""

import pytest
import torch

from habitus.nn.losses.sampled_softmax import NegativeSampler, sampled_log_softmax

EVENTS = 1000 / torch.arange(1.0, 101)


def test_each_class_is_drawn_as_often_as_it_says_and_common_ones_most():
    torch.manual_seed(0)
    sampler, weights = NegativeSampler(EVENTS, 20), torch.zeros(100)
    for sample in (sampler() for _ in range(2000)):
        weights.index_add_(0, sample.classes, 1 / sample.probability / 2000)
    torch.testing.assert_close(weights, torch.ones(100), atol=0.3, rtol=0)
    assert weights.mean() == pytest.approx(1, abs=0.02)
    assert sampler.probability[15] / sampler.probability[63] == pytest.approx(4**0.75)


def test_with_every_class_it_is_the_softmax():
    torch.manual_seed(0)
    logits, sample = 3 * torch.randn(4, 100), NegativeSampler(EVENTS, "all")()
    rows, classes = torch.tensor([0, 0, 1, 3]), torch.tensor([0, 99, 5, 5])
    negatives = sample.mask_positives(logits.clone(), rows, classes)
    found = sampled_log_softmax(logits[rows, classes], rows, negatives)
    torch.testing.assert_close(found, logits.log_softmax(1)[rows, classes])

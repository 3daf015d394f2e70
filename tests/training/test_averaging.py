"""The moving average of the weights."""

import pytest
import torch
from logs import QUICK
from torch import nn

import habitus
from habitus.training.averaging import MovingAverage
from habitus.training.step import TrainingStep


def test_it_follows_closely_at_first_and_then_by_its_decay():
    layer = nn.Linear(1, 1)
    average = MovingAverage(layer, 0.9)
    for step, weight, expected in ((1, 10, 10), (5, 0, 5), (1000, 15, 6)):
        nn.init.constant_(layer.weight, weight)
        average.update(step)
        with average.lent():
            assert layer.weight.item() == pytest.approx(expected)
        assert layer.weight.item() == weight


def test_the_model_has_the_average(store, monkeypatch):
    seen, train = [], TrainingStep.train

    def spy(self, *arguments):
        loss = train(self, *arguments)
        seen.append(self.optimizer.parameters["attention.w_o"].detach().clone())
        return loss

    monkeypatch.setattr(TrainingStep, "train", spy)
    model = habitus.pretrain(store, "cm-ptm", dim=8, averaging=0.5, validation_share=0, **QUICK)
    expected = seen[0]
    for step, weights in enumerate(seen, 1):
        expected = expected.lerp(weights, max(0.5, 4 / (step + 3)))
    torch.testing.assert_close(model.method.attention.w_o, expected, atol=1e-7, rtol=0)
    assert (expected - seen[-1]).abs().max() > 1e-6

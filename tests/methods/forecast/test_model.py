"""`forecast`, against the equations in its docstring."""

import copy

import naive_forecast as naive
import numpy as np
import pandas as pd
import pytest
import torch
from logs import START, gradients, matrix
from sklearn.metrics import roc_auc_score
from torch.nn import functional as F

import habitus
from habitus.methods.base import Question


@pytest.fixture
def net(model):
    """With random weights, since several start as zeros."""
    torch.manual_seed(0)
    net = copy.deepcopy(model.method)
    for weights in net.parameters():
        weights.data += 0.05 * torch.randn_like(weights)
    net.spread /= 3  # so that some features are clipped
    return net


def test_the_losses_and_their_gradients_agree_with_the_equations(net, batch, monkeypatch):
    assert net.horizons[2] < batch.metadata["days_observed"][0] < net.horizons[3]
    monkeypatch.setattr("habitus.methods.forecast.model.RANKING_HORIZONS", (2,))
    found, expected = net.losses(batch), naive.losses(net, batch, 2)
    assert all(loss > 0.01 for loss in expected.values())
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
    both = (gradients(net, sum(losses.values())) for losses in (found, expected))
    torch.testing.assert_close(*both, rtol=2e-3, atol=1e-4)


def test_the_learned_dimensions_agree_with_the_equations(model, net, batch):
    parts, vectors = np.array(model.dimensions()["part"]), net.embed(batch)
    a = naive.tower(net, batch)[1]
    expected = torch.cat([a[:, 1, :6], a[:, 3, :6], a[:, 4, :6], a[:, 3, 7:]], dim=1)
    torch.testing.assert_close(vectors[:, parts == "activity forecasts"], expected)

    rows = net.topics.watched.split([net.topics.repeats, net.topics.firsts])
    for part, watched in zip(["repeat forecasts", "first-use forecasts"], rows, strict=True):
        z, is_repeat = naive.logits(net, batch, "item", watched)
        applies = is_repeat if part == "repeat forecasts" else ~is_repeat
        assert applies.any() and not applies.all()
        torch.testing.assert_close(
            vectors[:, parts == part], F.softplus(z) * applies, rtol=1e-4, atol=1e-4
        )


def test_churn_is_the_opposite_of_any_event_between_two_horizons(net, batch):
    a, days = naive.tower(net, batch)[1], float((net.horizons[1] * net.horizons[2]).sqrt())
    found = net.forecaster([Question(days, None)])(batch)
    torch.testing.assert_close(found[:, 0], -(a[:, 1, 0] + a[:, 2, 0]) / 2, rtol=1e-4, atol=1e-4)


def test_a_known_item_is_scored_by_its_own_row(net, batch):
    found = net.forecaster([Question(1, {"item": 3})])(batch)
    expected = naive.logits(net, batch, "item", net.topics.item_row[[3]]).logits
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_a_new_item_is_scored_by_its_category_its_event_type_and_its_first_users(net, batch):
    topics, codes = net.topics, {"item": 0, "category": 2, "source": 3, "action": 1}
    found = net.forecaster([Question(1, codes, net.item_traits(batch), len(batch))])(batch)

    # The same as an item that the topics had seen, but that has no embedding.
    first_users = topics(net.counts.decay(batch))[0][:, : topics.lasting.width]
    described, row = copy.deepcopy(net), torch.tensor([0])
    described.topics.lasting.loadings[row] = first_users.sum(0) @ topics.lasting.unmixing
    described.topics.item_users[row] = len(batch)
    described.topics.item_category[row] = topics.category_row[2]
    described.topics.item_kind[row] = net.counts.type_of[3, 1]
    expected = naive.logits(described, batch, "item", row).logits
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_it_forecasts_who_is_due():
    """Each user comes every 20 days, so the longest quiet are the next back: recency misleads."""
    rng = np.random.default_rng(0)
    phase = rng.uniform(0, 20, 600)
    days = phase[:, None] + 20 * np.arange(16)
    log = pd.DataFrame(
        {"user": np.arange(600).repeat(16), "time": START + pd.to_timedelta(days.ravel(), "D")}
    )
    model = habitus.pretrain(log, epochs=2, hidden=64)
    column = model.dimensions().to_pandas().query("name.str.startswith('any event')").place.iloc[0]
    forecast = matrix(model.embed(log, at=START + pd.Timedelta(days=320)))[:, column]
    assert roc_auc_score(phase < 10, forecast) > 0.95
    assert (1 / (1 + np.exp(-forecast))).mean() == pytest.approx(0.5, abs=0.15)

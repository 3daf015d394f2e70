"""The `Predictor` and its heads, on features made for the purpose."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from habitus.prediction.boosted_forecast import BoostedForecast
from scipy.special import expit

from habitus.evaluation.metrics import measure
from habitus.prediction.deep_heads import DeepFM
from habitus.prediction.features.builder import FeatureTable
from habitus.prediction.heads import HEADS, LightGBMHead, LinearHead
from habitus.prediction.predictor import Predictor
from habitus.prediction.training_set import TrainingSet
from habitus.tasks.base import LabelTable, Task, TaskType

USERS = SimpleNamespace(hash_uniform=lambda users, purpose: users % 30 / 30)


def task_of(task_type=TaskType.BINARY, classes=("no", "yes")):
    task = Task("made up", None)
    task.task_type, task.classes = task_type, classes
    return task


def table_of(labels, **blocks):
    indices = np.arange(len(labels))
    blocks = {name: block.reshape(len(labels), -1) for name, block in blocks.items()}
    return FeatureTable(LabelTable.of(indices, 0, labels), blocks, indices)


@pytest.mark.parametrize("head", HEADS)
def test_each_head_learns_each_type_of_task(head):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 6)).astype(np.float32)
    signal = x[:, 0] - x[:, 1] + 0.3 * rng.normal(size=1500)
    x[::7, 2], x[:, 3], x[:, 4] = np.nan, np.nan, 1e20 * x[:, 4]
    for task, labels in (
        (task_of(), signal > 0),
        (task_of(TaskType.MULTICLASS, "abc"), np.digitize(signal, [-1, 1])),
        (task_of(TaskType.REGRESSION), 50 + 9 * signal),
    ):
        table = table_of(labels, x=x)
        predictor = Predictor(task, ["x"], HEADS[head]()).fit(TrainingSet.of(table[:1000]))
        scores = predictor.predict(table[1000:])
        found = measure(table.rows.labels[1000:], scores, task.is_regression, 1)
        assert found[task.task_type.headline_metric] > 0.85


def test_only_the_named_blocks_are_seen():
    labels = np.arange(200) % 2
    table = table_of(labels, answer=labels, constant=np.ones(200))
    for blocks, expected in ((["constant"], 0.5), (["constant", "answer"], labels)):
        predictor = Predictor(task_of(), blocks, LightGBMHead()).fit(TrainingSet.of(table))
        np.testing.assert_allclose(predictor.predict(table)[:, 0], expected, atol=0.02)


def test_probabilities_are_corrected_for_sampled_negatives():
    table = table_of(np.tile([1, 0, 0], 100), x=np.ones(300))
    predictor = Predictor(task_of(), ["x"], LightGBMHead()).fit(TrainingSet.of(table, 0.1))
    assert predictor.predict(table) == pytest.approx(100 / 2100)


def test_a_class_that_training_lacks_keeps_its_column():
    labels = np.tile([0, 2], 100)
    table, task = table_of(labels, x=labels), task_of(TaskType.MULTICLASS, "abc")
    scores = Predictor(task, ["x"], LinearHead()).fit(TrainingSet.of(table)).predict(table)
    np.testing.assert_allclose(scores, np.eye(3)[labels], atol=0.05)


def boosted(logits, windows=0, offsets=0.0, **blocks):
    """The fitted predictor and its rows, whose labels are drawn from these log-odds."""
    table = table_of(np.random.default_rng(1).random(len(logits)) < expit(logits), **blocks)
    training = TrainingSet(table, *(np.broadcast_to(x, len(table)) for x in (windows, offsets)))
    head = BoostedForecast(USERS, has_forecast=True)
    return Predictor(task_of(), list(blocks), head).fit(training), table


def test_a_forecast_is_rescaled_and_trees_that_do_not_help_are_dropped():
    forecast, noise = np.random.default_rng(0).normal(size=(2, 6000))
    predictor, table = boosted(1.5 * forecast - 1, forecast=forecast, noise=noise)
    assert predictor.head.slope == pytest.approx(1.5, abs=0.1) and predictor.head.trees is None
    np.testing.assert_allclose(predictor.predict(table)[:, 0], expit(1.5 * forecast - 1), atol=0.04)


def test_a_few_rows_hardly_move_the_forecasts_slope():
    forecast = np.linspace(-2, 2, 30)
    assert boosted(-forecast, forecast=forecast)[0].head.slope > 0.4


def test_trees_add_what_the_forecast_missed():
    forecast, other = np.random.default_rng(0).normal(size=(2, 6000))
    logits = forecast + 2 * (other > 0)
    predictor, table = boosted(logits, forecast=forecast, other=other)
    assert np.abs(predictor.predict(table)[:, 0] - expit(logits)).mean() < 0.03


def test_the_level_is_the_latest_windows_without_what_sampling_added():
    forecast, windows = np.random.default_rng(0).normal(size=9000), np.arange(9000) % 3
    offsets = np.array([1.0, 0, 2])[windows]
    logits = forecast + np.array([-2, 3, -5])[windows] + offsets
    predictor, table = boosted(logits, windows, offsets, forecast=forecast)
    assert predictor.head.slope == pytest.approx(1, abs=0.1)
    assert predictor.predict(table).mean() == pytest.approx(expit(forecast - 2).mean(), rel=0.1)


def test_later_windows_count_for_more():
    other, windows = np.arange(6000) // 30 % 2, np.arange(6000) // 60 % 2
    logits = np.where(other == windows, -3.0, 3.0)  # the effect has reversed
    predictor, table = boosted(logits, windows, forecast=np.zeros(6000), other=other)
    scores = predictor.predict(table)[:, 0]
    assert scores[other == 1].mean() > scores[other == 0].mean() + 0.15


def test_deepfm_sums_over_every_pair():
    network, x = DeepFM(5, 2), torch.randn(3, 5)
    embedded = x[:, :, None] * network.v
    pairs = sum(embedded[:, i] * embedded[:, j] for i in range(5) for j in range(i))
    hidden = embedded.flatten(1) @ network.first.flatten(0, 1)
    expected = network.linear(x) + network.from_pairs(pairs) + network.deep(hidden)
    torch.testing.assert_close(network(x), expected)

"""The `TaskPredictor` and its heads, on features made for the purpose."""

import numpy as np
import pytest
import torch

from habitus.evaluation.metrics import measure
from habitus.prediction.deep_heads import DeepFM
from habitus.prediction.features.builder import UNNAMED, FeatureTable
from habitus.prediction.heads import HEADS, LightGBMHead, LinearHead
from habitus.prediction.task_predictor import TaskPredictor
from habitus.prediction.training_set import TrainingSet
from habitus.tasks.base import LabelTable, Task, TaskType


def task_of(task_type=TaskType.BINARY, classes=("no", "yes")):
    task = Task("made up", None)
    task.task_type, task.classes = task_type, classes
    return task


def table_of(labels, **blocks):
    indices = np.arange(len(labels))
    blocks = {name: UNNAMED(x=block) for name, block in blocks.items()}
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
        predictor = TaskPredictor(task, ["x"], HEADS[head]()).fit(TrainingSet.of(table[:1000]))
        scores = predictor.predict(table[1000:])
        found = measure(table.rows.labels[1000:], scores, task.is_regression, 1)
        assert found[task.task_type.headline_metric] > 0.85


def test_only_the_named_blocks_are_seen():
    labels = np.arange(200) % 2
    table = table_of(labels, answer=labels, constant=np.ones(200))
    for blocks, expected in ((["constant"], 0.5), (["constant", "answer"], labels)):
        predictor = TaskPredictor(task_of(), blocks, LightGBMHead()).fit(TrainingSet.of(table))
        np.testing.assert_allclose(predictor.predict(table)[:, 0], expected, atol=0.02)


def test_probabilities_are_corrected_for_sampled_negatives():
    table = table_of(np.tile([1, 0, 0], 100), x=np.ones(300))
    predictor = TaskPredictor(task_of(), ["x"], LightGBMHead()).fit(TrainingSet.of(table, 0.1))
    assert predictor.predict(table) == pytest.approx(100 / 2100)


def test_a_class_that_training_lacks_keeps_its_column():
    labels = np.tile([0, 2], 100)
    table, task = table_of(labels, x=labels), task_of(TaskType.MULTICLASS, "abc")
    scores = TaskPredictor(task, ["x"], LinearHead()).fit(TrainingSet.of(table)).predict(table)
    np.testing.assert_allclose(scores, np.eye(3)[labels], atol=0.05)


def test_deepfm_sums_over_every_pair():
    network, x = DeepFM(5, 2), torch.randn(3, 5)
    embedded = x[:, :, None] * network.v
    pairs = sum(embedded[:, i] * embedded[:, j] for i in range(5) for j in range(i))
    hidden = embedded.flatten(1) @ network.first.flatten(0, 1)
    expected = network.linear(x) + network.from_pairs(pairs) + network.deep(hidden)
    torch.testing.assert_close(network(x), expected)

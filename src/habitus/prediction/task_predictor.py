"""Fits one head on named blocks of features, so that sets of features can be compared."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.special import expit, log_softmax, softmax

from habitus.prediction.features.builder import FeatureTable
from habitus.prediction.heads import Head
from habitus.prediction.training_set import TrainingSet
from habitus.tasks.base import Task

UNSEEN_CLASS_LOGIT = -30.0


class TaskPredictor:
    """Predicts a task's label from some blocks of features.

    The head does the learning. The predictor encodes the labels for it, and turns its outputs into
    probabilities for the whole population, however the training rows were sampled.
    """

    def __init__(self, task: Task, blocks: Sequence[str], head: Head) -> None:
        self.task, self.blocks, self.head = task, blocks, head
        self.intercept = 0.0  # added to a binary task's log-odds

    def fit(self, training: TrainingSet) -> Self:
        labels = training.labels
        x = (training.table[:0] if self.head.has_features else training.table).matrix(self.blocks)
        if self.task.is_regression:
            self._mean, self._std = labels.mean(), labels.std() or 1
            self.head.fit(x, (labels - self._mean) / self._std, 0)
        elif not self.task.is_binary:
            self._seen, codes = np.unique(labels.astype(int), return_inverse=True)
            self.head.fit(x, codes, len(self._seen))
        else:
            self.head.fit(x, labels, 2)
            self.intercept = -training.offsets.mean()
        return self

    def predict(self, table: FeatureTable) -> np.ndarray:
        """[rows, 1], a number or the positive class's probability; or [rows, classes]."""
        outputs = self._outputs(table)
        if self.task.is_regression:
            return self._mean + self._std * outputs
        if self.task.is_binary:
            return expit(outputs + self.intercept)
        if outputs.shape[1] == 1:  # only two of the classes were seen
            outputs = np.hstack([np.zeros_like(outputs), outputs])
        logits = np.full((len(table), len(self.task.classes)), UNSEEN_CLASS_LOGIT)
        logits[:, self._seen] = log_softmax(outputs, axis=1)
        return softmax(logits, axis=1)

    def _outputs(self, table: FeatureTable) -> np.ndarray:
        if not len(table):
            return np.zeros((0, 1))
        parts = [self.head.predict(table[some].matrix(self.blocks)) for some in table.chunks()]
        return np.concatenate(parts, dtype=float).reshape(len(table), -1)

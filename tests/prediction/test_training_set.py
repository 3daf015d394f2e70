"""The sample of earlier outcomes that a predictor learns from."""

import numpy as np
import pytest
from scipy.special import logit

from habitus.instants import DAY
from habitus.prediction import training_set
from habitus.prediction.features.predictor_features import PredictorFeatures
from habitus.tasks import make_task, open_context


def test_windows_close_by_the_cutoff_and_offsets_undo_the_sampling(shop, monkeypatch):
    monkeypatch.setattr(training_set, "MAX_ROWS_PER_WINDOW", 100)
    with open_context(shop, ["churn"], False, horizon="7d") as context:
        task = make_task("churn", context)
        features = PredictorFeatures.fit([task], None, None, stretch=1)
        training = training_set.TrainingSet.for_task(features, task, ["constant"])
        for window, rows in enumerate([100, 71, 50]):  # half as many, two horizons back
            at, cutoff = training.windows == window, context.cutoff - (window + 1) * 7 * DAY
            assert at.sum() == rows and set(training.table.rows.cutoffs[at]) == {cutoff}
            corrected = logit(training.labels[at].mean()) - np.unique(training.offsets[at]).item()
            assert corrected == pytest.approx(logit(task.label_table(cutoff).labels.mean()))

"""The sample of earlier outcomes that a predictor learns from."""

import numpy as np
import pytest
from scipy.special import logit

from habitus.instants import DAY
from habitus.prediction import training_set
from habitus.prediction.features.predictor_features import PredictorFeatures
from habitus.tasks import make_task, open_context
from habitus.tasks.base import LabelTable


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


def test_expected_rows_are_computed_once_and_change_no_feature(shop, monkeypatch):
    specs, calls = ["adopt:item 5", "adopt:item 6"], []
    with open_context(shop, specs, False, horizon="7d") as context:
        tasks = [make_task(spec, context) for spec in specs]
        apart, together = (PredictorFeatures.fit(tasks, None, None, stretch=1) for _ in range(2))
        rows = [task.label_table(context.train_cutoff) for task in tasks]
        together.expect(LabelTable.concatenate(rows))
        affinity = together.affinity
        monkeypatch.setattr(together, "affinity", lambda *a: calls.append(a) or affinity(*a))
        assert not np.isin(rows[1].users, rows[0].users).all()
        for task, own in zip(tasks, rows, strict=True):
            blocks = apart.blocks_for(task)
            tables = (each.table(task, own, blocks).matrix(blocks) for each in (apart, together))
            np.testing.assert_array_equal(*tables)
    assert len(calls) == 1

"""The metrics, against scikit-learn's and against sums done by hand."""

import numpy as np
import pytest
from sklearn import metrics as reference

from habitus.evaluation import bootstrap
from habitus.evaluation.metrics import measure


@pytest.fixture(params=[1, 9], ids=["ties", "no ties"])
def ranked(request):
    rng = np.random.default_rng(0)
    scores = rng.beta(0.5, 1, 400).round(request.param)
    return (rng.random(400) < scores**0.7).astype(float), scores


def test_binary_metrics_agree_with_scikit_learn(ranked):
    labels, scores = ranked
    found = measure(labels, scores[:, None], False, 10)
    precision, recall, _ = reference.precision_recall_curve(labels, scores)
    expected = {
        "auc": reference.roc_auc_score(labels, scores),
        "average_precision": reference.average_precision_score(labels, scores),
        "f1": reference.f1_score(labels, scores >= found["f1_threshold"]),
        "recall_at_precision_95": recall[precision >= 0.95].max(),
        "brier": reference.brier_score_loss(labels, scores),
    }
    assert 0 < expected["recall_at_precision_95"] < 1
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_the_top_of_a_ranking_counts_ties_in_proportion():
    labels = np.array([1, 0, 1, 1, 0] + [0] * 14 + [1.0])
    scores = np.array([0.9, 0.8, 0.5, 0.5, 0.5] + [0.1] * 15)[:, None]
    found = measure(labels, scores, False, 3)
    assert found["recall_top_5"] == 1 / 4
    assert found["recall_top_20"] == pytest.approx((1 + 4 / 3) / 4)
    assert found["hits_top_n"] == pytest.approx(1 + 2 / 3)
    assert measure(labels[::-1], scores, False, 3)["calibration_error"] > found["calibration_error"]


def test_classes_and_numbers_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([1, 1, 1], 300)
    labels = (probabilities + rng.random((300, 3))).argmax(axis=1).astype(float)
    found = measure(labels, probabilities, False, 10)
    assert found["auc"] == pytest.approx(
        reference.roc_auc_score(labels, probabilities, multi_class="ovr")
    )
    assert found["accuracy"] == reference.accuracy_score(labels, probabilities.argmax(axis=1))
    found, guess = measure(labels, probabilities[:, 2:], True, 10), probabilities[:, 2]
    assert found["r2"] == pytest.approx(reference.r2_score(labels, guess))
    assert found["rmse"] == pytest.approx(reference.root_mean_squared_error(labels, guess))


def test_a_resample_is_the_metric_with_each_users_weight(ranked):
    labels, scores = ranked
    users = np.arange(400) // 2
    weights = next(bootstrap.resamples(200))[:, :3]
    assert (weights.sum(axis=0) == 200).all()
    for is_number, metric in ((False, reference.roc_auc_score), (True, reference.r2_score)):
        found = bootstrap.weighted(users, 200, labels, scores[:, None], is_number)(weights)
        expected = [metric(labels, scores, sample_weight=w[users]) for w in weights.T]
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_calibration_error_is_the_mean_gap_over_the_rows():
    labels, scores = np.array([0, 0, 0, 1, 1, 1, 1, 0.0]), np.repeat([0.1, 0.8], 4)
    found = measure(labels, scores[:, None], False, 1)
    assert found["calibration_error"] == pytest.approx((0.15 + 0.05) / 2)

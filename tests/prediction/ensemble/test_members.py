"""The ensemble's members, against scikit-learn and their own outputs."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge, TweedieRegressor

from habitus.prediction.ensemble import members
from habitus.prediction.ensemble.links import POWER, Link
from habitus.prediction.ensemble.members import Bins, Estimate, Examples, Linear, Trees, fit_glm

ROWS = 2000


def examples_for(link):
    rng = np.random.default_rng(0)
    x, zeros = rng.normal(size=(ROWS, 4)).astype(np.float32), np.zeros(ROWS)
    z = 0.8 * x[:, 0] - 0.5 * x[:, 1]
    y = {
        Link.LOGIT: rng.random(ROWS) < expit(z),
        Link.LOG: rng.poisson(np.exp(z)),
        Link.IDENTITY: z + rng.normal(size=ROWS),
    }[link]
    return Examples(link, x, 1.0 * y, rng.uniform(0.5, 2, ROWS), zeros, zeros, zeros)


@pytest.mark.parametrize("hessian_rows", [ROWS, ROWS // 4])
@pytest.mark.parametrize("link", Link)
def test_the_glm_is_scikit_learns(link, hessian_rows, monkeypatch):
    monkeypatch.setattr(members, "HESSIAN_ROWS", hessian_rows)
    examples = examples_for(link)
    reference = {
        Link.LOGIT: LogisticRegression(alpha=50),
        Link.LOG: TweedieRegressor(power=POWER, alpha=50 / examples.weights.sum()),
        Link.IDENTITY: Ridge(alpha=50),
    }[link].fit(examples.x, examples.y, sample_weight=examples.weights)
    found = fit_glm(examples, examples.x, penalty=50)
    np.testing.assert_allclose(found, reference.coef_.ravel(), atol=0.005)


def test_a_lines_inputs_are_the_scaled_arcsinh_and_zero_where_missing():
    x = examples_for(Link.LOGIT).x * np.float32([1, 1e-3, 1e6, 1e29])
    x[::5, 1] = np.nan
    line = Linear.scaled_for(x, [0, 1, 2, 3])
    squeezed = np.column_stack([np.arcsinh(x / line.unit), np.isnan(x[:, 1])])
    expected = np.nan_to_num((squeezed - line.mean) * line.scale)
    np.testing.assert_allclose(line.inputs(x), expected, atol=1e-5)


def test_trees_that_share_bins_learn_only_from_their_own_rows():
    examples, is_first = examples_for(Link.LOGIT), np.arange(ROWS) < ROWS // 2
    examples.y[~is_first] = 1 - examples.y[~is_first]
    bins = Bins(examples, [0, 1, 2, 3])
    for rows, sign in ((is_first, 1), (~is_first, -1)):
        outputs = bins.grow(rows, examples.without_features()[rows], 20).outputs(examples.x)
        assert sign * np.corrcoef(outputs, examples.x[:, 0])[0, 1] > 0.6


@pytest.mark.parametrize("link", Link)
def test_a_level_makes_the_totals_agree(link):
    examples = examples_for(link)
    expected = link.mean((z := 3.0 * examples.x[:, 2]) + examples.levels(z))
    assert examples.weights @ expected == pytest.approx(examples.weights @ examples.y, rel=1e-4)


@pytest.mark.parametrize(
    "fit",
    [
        lambda examples: Linear.fit(examples, [3, 1, 0], 10),
        lambda examples: Trees.fit(examples, [3, 1, 0], 20),
        lambda examples: Estimate.of(examples, 0).rescaled(examples),
    ],
    ids=["linear", "trees", "estimate"],
)
def test_contributions_add_up_to_the_output_and_find_the_cause(fit):
    examples = examples_for(Link.LOGIT)
    examples.x[::5, 1] = np.nan
    member = fit(examples)
    parts, outputs = member.contributions(examples.x), member.outputs(examples.x)
    assert np.ptp(outputs - parts.sum(axis=1)) < 1e-5 < 0.1 < outputs.std()
    assert parts.std(axis=0).argmax() == 0 and not parts[:, 2].any()
    again = type(member).model_validate_json(member.model_dump_json())
    assert (again.outputs(examples.x) == outputs).all()


@pytest.mark.parametrize(
    ("labels", "link"),
    [
        ([0, 0, 0, 5, 90], Link.LOG),
        ([0, 0, -3, 5, 90], Link.LOG),
        ([0, 0, -60, 5, 90], Link.IDENTITY),
        ([8, 9, 10, 11, 12], Link.IDENTITY),
    ],
)
def test_only_amounts_get_the_log_link(labels, link):
    assert Link.for_numbers(np.array(labels, float), np.ones(5)) is link

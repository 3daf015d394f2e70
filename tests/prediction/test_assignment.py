"""Assigning users to offers, against SciPy's exact method for one user a place."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from habitus.prediction import assignment
from habitus.prediction.assignment import INELIGIBLE, NOTHING, assign


def problem(kind, users, offers, places):
    rng = np.random.default_rng(0)
    z = rng.normal(-3, 1, offers) + rng.normal(0, 1, (users, 1))
    if kind != "no tastes":
        z += rng.normal(0, 0.6, (users, offers))
    scores = np.where(rng.random(z.shape) < 0.3, INELIGIBLE, expit(z)).astype(np.float32)
    if kind == "twins":
        scores = scores[np.arange(users) % 40][:, np.arange(offers) % 4]
    return scores, rng.integers(2 * places // offers + 1, size=offers)


def solved(scores, capacities):
    """The assignment, which must be a possible one, and the highest total."""
    found = assign(scores, capacities)
    users = np.flatnonzero(found.offers != NOTHING)
    taken = scores[users, found.offers[users]]
    assert (taken > 0).all() and found.total == pytest.approx(taken.sum())
    assert (np.bincount(found.offers[users], minlength=len(capacities)) <= capacities).all()
    places = scores.clip(0).repeat(capacities, axis=1)
    return found, places[linear_sum_assignment(places, maximize=True)].sum(dtype=float)


@pytest.mark.parametrize("kind", ["tastes", "no tastes", "twins"])
@pytest.mark.parametrize("places", [20, 150])
def test_a_small_problem_is_solved_exactly(kind, places):
    found, best = solved(*problem(kind, 100, 10, places))
    assert found.total == found.bound == pytest.approx(best)


@pytest.mark.parametrize("kind", ["tastes", "no tastes", "twins"])
@pytest.mark.parametrize("places", [200, 1000])
def test_a_large_one_is_within_a_percent_of_the_best_and_its_bound_holds(kind, places, monkeypatch):
    for name, cells in {"EXACT": 400, "SAMPLED": 4000}.items():
        monkeypatch.setattr(assignment, f"{name}_CELLS", cells)
    monkeypatch.setattr(assignment, "CELLS_AT_ONCE", 5000)
    found, best = solved(*problem(kind, 800, 20, places))
    assert 0.99 * best < found.total <= best + 1e-4
    assert best - 1e-4 <= found.bound < 1.01 * best


def test_a_user_gives_up_their_best_offer_to_one_who_has_no_other():
    scores = np.array([[0.9, 0.8], [0.7, INELIGIBLE], [INELIGIBLE, INELIGIBLE]], np.float32)
    assert assign(scores, np.array([1, 1])).offers.tolist() == [1, 0, NOTHING]
    assert assign(scores, np.array([9, 9])).offers.tolist() == [0, 0, NOTHING]
    assert assign(scores, np.array([0, 0])).total == assign(scores[2:], np.array([1, 1])).total == 0
    assert assign(scores[:, :1], np.array([1])).offers.tolist() == [0, NOTHING, NOTHING]

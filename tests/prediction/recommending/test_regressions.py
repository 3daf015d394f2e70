import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from habitus.prediction.recommending import regressions
from habitus.prediction.recommending.regressions import PENALTY, fit_regressions

rng = np.random.default_rng(0)
PROFILES = (rng.random((80, 6)) * (rng.random((80, 6)) < 0.4)).astype(np.float32)
NUMBERS, USED = rng.normal(size=(80, 3)), (PROFILES > 0.2).astype(np.float32)


def fitted(may_use_itself):
    profiles = sparse.csr_array(PROFILES)
    (found,) = fit_regressions(profiles, NUMBERS, [sparse.csr_array(USED)], may_use_itself)
    return found, found(profiles, NUMBERS)


@pytest.mark.parametrize("may_use_itself", [True, False])
def test_each_item_has_its_own_ridge_regression(may_use_itself):
    for item, outputs in enumerate(fitted(may_use_itself)[1].T):
        x = np.hstack([PROFILES if may_use_itself else np.delete(PROFILES, item, 1), NUMBERS])
        naive = Ridge(PENALTY).fit(x, USED[:, item]).predict(x)
        assert outputs == pytest.approx(naive, abs=1e-5)


def test_only_the_largest_weights_are_kept(monkeypatch):
    whole = fitted(True)[0].of_items.csr.toarray()
    monkeypatch.setattr(regressions, "KEPT_WEIGHTS", 2)
    found, outputs = fitted(True)
    is_large = np.abs(whole).argsort(axis=0).argsort(axis=0) >= 4
    assert found.of_items.csr.toarray() == pytest.approx(whole * is_large)
    assert outputs.mean(axis=0) == pytest.approx(USED.mean(axis=0), abs=1e-5)


def test_numbers_far_from_zero_give_the_same_fit():
    profiles, used, shifted = sparse.csr_array(PROFILES), sparse.csr_array(USED), NUMBERS + 30_000
    (found,) = fit_regressions(profiles, shifted, [used], True)
    assert found(profiles, shifted) == pytest.approx(fitted(True)[1], abs=1e-3)


def test_many_users_who_are_all_alike():
    profiles = sparse.csr_array(np.full((400_000, 2), 0.7, np.float32))
    (found,) = fit_regressions(profiles, np.zeros((400_000, 0)), [profiles], True)
    assert found.of_items.csr.toarray() == pytest.approx(0, abs=1e-4)

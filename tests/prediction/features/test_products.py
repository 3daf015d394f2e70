"""Sparse products, against SciPy's."""

import numpy as np
import pytest
from scipy import sparse

from habitus.prediction.features.products import times


@pytest.mark.parametrize(
    ("shape", "width"), [((30, 20), 5), ((30, 20), 0), ((0, 20), 5), ((3, 0), 5)]
)
def test_a_product_is_scipys(shape, width):
    rng = np.random.default_rng(0)
    x = sparse.csr_array((rng.random(shape) * (rng.random(shape) < 0.05)).astype(np.float32))
    dense = rng.normal(size=(width, shape[1])).T
    np.testing.assert_allclose(times(x, dense), x @ dense, atol=1e-6)

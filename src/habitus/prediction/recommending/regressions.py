"""Ridge regressions from what a user is like to each of many items, in closed form."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse

from habitus.prediction.fitted import Fitted, Packed

KEPT_WEIGHTS, PENALTY = 150, 10  # for each item, of those from other items


class Matrix(Fitted):
    """A sparse one, by rows."""

    values: Packed
    columns: Packed
    offsets: Packed
    width: int

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        values, columns = matrix.data.astype(np.float32), matrix.indices.astype(np.int32)
        return cls(values=values, columns=columns, offsets=matrix.indptr, width=matrix.shape[1])

    @cached_property
    def csr(self) -> sparse.csr_array:
        shape = len(self.offsets) - 1, self.width
        return sparse.csr_array((self.values, self.columns, self.offsets), shape)

    @cached_property
    def transposed(self) -> sparse.csr_array:
        return self.csr.T.tocsr()


class Regression(Fitted):
    """From a user's profile over some items, and perhaps other numbers, to each item."""

    of_items: Matrix
    of_numbers: Packed
    intercepts: Packed
    means: Packed  # of the outputs

    @cached_property
    def _dense(self) -> np.ndarray:
        return self.of_items.csr.toarray()

    def __call__(self, profiles: sparse.csr_array, numbers: np.ndarray) -> np.ndarray:
        found = profiles @ self._dense
        if len(self.of_numbers):
            found += numbers.astype(np.float32) @ self.of_numbers
        found += self.intercepts
        return found


def fit_regressions(
    profiles: sparse.csr_array,
    numbers: np.ndarray,
    targets: Sequence[sparse.csr_array],
    may_use_itself: bool,
) -> list[Regression]:
    """One for each [users, items] of `targets`. Unless an item `may_use_itself`, its weight from
    its own column of the profiles is held at zero, as in EASE (Steck, 2019)."""
    # Sums over users are in double precision, since centring cancels most of each.
    (users, width), profiles = profiles.shape, profiles.astype(float)
    centres = numbers.sum(axis=0, dtype=float) / max(1, users)
    numbers = numbers - centres
    means = np.pad(profiles.sum(axis=0), (0, len(centres))) / max(1, users)

    def crossed(y: sparse.csr_array) -> np.ndarray:
        products = np.vstack([(profiles.T @ y).toarray(), numbers.T @ y])
        products -= np.outer(means, y.sum(axis=0))
        return products.astype(np.float32)

    of_numbers = np.vstack([profiles.T @ numbers, numbers.T @ numbers], dtype=np.float32)
    gram = np.hstack([crossed(profiles), of_numbers])
    gram[np.diag_indices_from(gram)] += PENALTY
    inverse, found = linalg.inv(gram, assume_a="pos"), []
    for y in targets:
        weights = inverse @ crossed(y.astype(float))
        if not may_use_itself:
            weights -= inverse[:, :width] * (weights.diagonal() / inverse.diagonal()[:width])
        of_items = weights[:width]
        if width > KEPT_WEIGHTS:
            least = np.partition(np.abs(of_items), -KEPT_WEIGHTS, axis=0)[-KEPT_WEIGHTS]
            of_items *= np.abs(of_items) >= least
        usual = (y.sum(axis=0, dtype=float) / max(1, users)).astype(np.float32)
        intercepts = (usual - means @ weights - centres @ weights[width:]).astype(np.float32)
        found.append(Regression(
            of_items=Matrix.of(sparse.csr_array(of_items)), of_numbers=weights[width:].copy(),
            intercepts=intercepts, means=usual,
        ))  # fmt: skip
    return found

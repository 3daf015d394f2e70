"""The few ways in which users lastingly differ in their mix of items, or of another field's names.

It is correspondence analysis of the covariance between users' even and odd visits. What a user
does by chance is in one half only, so it adds eigenvalues of both signs, and the most negative
shows how large chance can make one.
"""

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from habitus.prediction.fitted import Array, Fitted
from habitus.prediction.segmenting.behaviour import Behaviour, fractions, names_of
from habitus.store.parts import index_in
from habitus.store.store import Store
from habitus.tasks.users import MIN_IN_LEVEL

MAX_NAMES, MAX_AXES, MAX_DENSE = 5000, 12, 100
MIN_USERS = 10
HALF_WEIGHT_VISITS = 10  # a user with so many counts half as much as a very frequent one
WEAK, NEGLIGIBLE = 0.1, 0.002  # eigenvalues. Groups with no name in common would give 1


class Taste(Fitted):
    field: str
    names: list[str]
    coverage: float  # the mean fraction of a user's events that had one of them
    loadings: Array  # [names, axes]
    centre: Array
    noise: Array  # the variance of one visit, over that between users

    @classmethod
    def fit(cls, behaviour: Behaviour, store: Store, field: str) -> "Taste | None":
        """None if users do not differ in it by more than chance."""
        counts = behaviour.counts(field)
        reach = (counts > 0).sum(axis=0)
        common = np.argsort(-reach, kind="stable")[:MAX_NAMES]
        common = common[reach[common] >= MIN_IN_LEVEL]
        even, odd = (half[:, common] for half in behaviour.halves[field])
        has_both = (even.sum(axis=1) > 0) & (odd.sum(axis=1) > 0)
        if len(common) < 2 or has_both.sum() < MIN_USERS:
            return None
        evidence = _evidence(even + odd, behaviour)[has_both]
        weights = evidence / (evidence + HALF_WEIGHT_VISITS)
        weights /= weights.sum()
        even, odd = fractions(even[has_both]), fractions(odd[has_both])
        mean = weights @ (even + odd) / 2
        values, axes = _eigenvectors(even, odd, weights, mean)
        # An axis fades out as it nears the first that is dropped, so the limit makes no jump.
        floor = max(-values[-1], values[MAX_AXES] if len(values) > MAX_AXES else 0)
        is_kept = values > max(floor, 0) + NEGLIGIBLE
        if not is_kept.any():
            return None
        values, axes = values[is_kept], axes[:, is_kept]
        noise = (weights * evidence / 4) @ ((even - odd) @ axes) ** 2 / values
        excess = values - max(floor, 0)
        loadings = axes * excess / np.sqrt(values * (excess + WEAK))
        return cls(
            field=field,
            names=names_of(store, field).take(common).to_pylist(),
            coverage=_coverage(counts[:, common], counts),
            loadings=loadings,
            centre=mean @ loadings,
            noise=noise,
        )

    def of(self, behaviour: Behaviour, store: Store) -> np.ndarray:
        """[users, axes]. The fewer a user's visits, the nearer they are put to the average."""
        counts = self.counts(behaviour, store)
        evidence = _evidence(counts, behaviour)[:, None]
        trust = evidence / (evidence + self.noise + 1e-12)
        return (fractions(counts) @ self.loadings - self.centre) * trust

    def is_outdated(self, behaviour: Behaviour, store: Store) -> bool:
        """Whether most of the events now have other names."""
        now = _coverage(self.counts(behaviour, store), behaviour.counts(self.field))
        return now < self.coverage / 2

    def counts(self, behaviour: Behaviour, store: Store) -> sparse.csr_array:
        """Users' events, with a column for each of its own names."""
        names = names_of(store, self.field)
        rows = index_in(pa.array(self.names, names.type), names)
        columns = np.flatnonzero(rows >= 0)
        shape = len(names), len(self.names)
        choice = sparse.csr_array((np.ones(len(columns)), (rows[columns], columns)), shape)
        return behaviour.counts(self.field) @ choice


def _evidence(counts: sparse.csr_array, behaviour: Behaviour) -> np.ndarray:
    """How many independent observations each user has: a visit's events are not."""
    return np.minimum(behaviour.visits, counts.sum(axis=1))


def _coverage(known: sparse.csr_array, counts: sparse.csr_array) -> float:
    totals = counts.sum(axis=1)
    return float((known.sum(axis=1) / totals.clip(1)).sum() / max(1, (totals > 0).sum()))


def _eigenvectors(
    even: sparse.csr_array, odd: sparse.csr_array, weights: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The largest values, in order, and then the smallest; with each one's [names] loadings."""
    size = len(mean)
    scale = (mean + 0.5 / size) ** -0.5  # damped, or a few users of rare names would make an axis

    def covariance(vector: np.ndarray) -> np.ndarray:
        scaled = scale * vector.ravel()
        pairs = even.T @ (weights * (odd @ scaled)) + odd.T @ (weights * (even @ scaled))
        return scale * (pairs / 2 - mean * (mean @ scaled))

    if size <= MAX_DENSE:
        values, vectors = np.linalg.eigh([covariance(unit) for unit in np.eye(size)])
    else:
        # Shifted, since the solver's tolerance is relative, and most values are near zero.
        shifted = LinearOperator((size, size), lambda x: covariance(x) + x.ravel(), dtype=float)
        values, vectors = eigsh(shifted, 2 * MAX_AXES + 2, which="BE", tol=1e-4, rng=0)
        values -= 1
    return values[::-1], vectors[:, ::-1] * scale[:, None]

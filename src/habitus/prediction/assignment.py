"""Gives each user at most one offer, within the offers' capacities, for the highest total score.

That is a transportation problem, and too large for a solver with many users. Its dual has only a
price for each offer:

    minimise  Σ_u max(0, max_j s_uj - p_j) + Σ_j capacity_j p_j,  p ≥ 0

Any prices give an upper bound on the total. They are found by Newton's method, with the maximum
smoothed less and less. Users then take what is best at those prices, and HiGHS settles exactly the
closest cases, which in a small problem are all of them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from habitus.ranges import places_in_runs

INELIGIBLE, NOTHING = -1.0, -1  # a score; and an offer
CELLS_AT_ONCE, SAMPLED_CELLS, EXACT_CELLS = 1 << 20, 1 << 22, 40_000
TIE_BREAK = 0.05  # how much a user's gain counts beside their loss, which is 0 for twin offers
MIN_CHOICES = 8  # that the solver has for a user
TEMPERATURES = 0.5 ** np.arange(1, 12)  # as fractions of a user's mean best score
FINAL_STAGES, NEWTON_STEPS, TOLERANCE = 4, 12, 0.003


class Assignment(NamedTuple):
    offers: np.ndarray  # each user's, or NOTHING
    total: float
    bound: float  # no assignment has a higher total


def assign(scores: np.ndarray, capacities: np.ndarray) -> Assignment:
    """`scores` is [users, offers]. It is read a part at a time, so it may be a mapped file."""
    capacities = np.minimum(capacities, len(scores)).astype(np.int64)
    prices = _prices(scores, capacities)
    offers, margins = _at_prices(scores, capacities, prices)
    is_exact = _settle(scores, capacities, prices, offers, margins)
    users = np.flatnonzero(offers != NOTHING)
    total = float(scores[users, offers[users]].sum(dtype=float))
    gains = sum(each.max(axis=1, initial=0).sum(dtype=float) for each in _gains(scores, prices))
    return Assignment(offers, total, total if is_exact else max(total, gains + capacities @ prices))


def _gains(
    scores: np.ndarray, prices: np.ndarray, users: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Scores less prices, for some users at a time."""
    step = 1 + CELLS_AT_ONCE // scores.shape[1]
    for first in range(0, len(scores if users is None else users), step):
        some = slice(first, first + step)
        yield scores[some if users is None else users[some]] - prices.astype(np.float32)


def _prices(scores: np.ndarray, capacities: np.ndarray) -> np.ndarray:
    """A sample of the users is enough while the maximum is still very smooth."""
    size = min(len(scores), 1 + SAMPLED_CELLS // scores.shape[1])
    sampled = scores[np.sort(np.random.default_rng(0).permutation(len(scores))[:size])]
    best = sampled.max(axis=1, initial=0)
    scale = best[best > 0].mean() if best.any() else 1
    prices = 1.0 * (capacities == 0)
    for stage, temperature in enumerate(scale * TEMPERATURES):
        some = sampled if stage < len(TEMPERATURES) - FINAL_STAGES else scores
        prices = _newton(some, capacities * len(some) / len(scores), prices, float(temperature))
    return prices


def _newton(
    scores: np.ndarray, capacities: np.ndarray, prices: np.ndarray, temperature: float
) -> np.ndarray:
    value, demand, curvature = _smoothed(scores, capacities, prices, temperature)
    damping = 0.1
    for _ in range(NEWTON_STEPS):
        excess = (demand - capacities) * ((prices > 0) | (demand > capacities)) * (capacities > 0)
        if np.abs(excess).sum() <= TOLERANCE * demand.sum():
            break
        free = np.flatnonzero(excess)
        # An offer that nobody wants at its price has no curvature, so its step must be bounded.
        ridge = damping * (np.abs(excess[free]) + 1e-3) / temperature
        step = np.zeros(len(prices))
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)] + np.diag(ridge), excess[free])
        moved = (prices + step).clip(0)
        tried = _smoothed(scores, capacities, moved, temperature)
        if tried[0] < value:
            value, demand, curvature = tried
            prices = moved
            damping /= 2
        else:
            damping *= 6
    return prices


def _smoothed(
    scores: np.ndarray, capacities: np.ndarray, prices: np.ndarray, temperature: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """The dual with log-sum-exp for max; each offer's expected users; and the Hessian."""
    value = capacities @ prices
    demand, products = np.zeros(len(prices)), np.zeros((len(prices), len(prices)))
    for shares in _gains(scores, prices):
        best = shares.max(axis=1, keepdims=True, initial=0)
        shares -= best
        shares /= temperature
        np.exp(np.maximum(shares, -25, out=shares), out=shares)  # since subnormal floats are slow
        totals = shares.sum(axis=1, keepdims=True) + np.exp(-best / temperature)
        shares /= totals
        value += best.sum(dtype=float) + temperature * np.log(totals).sum(dtype=float)
        demand += shares.sum(axis=0)
        products += shares.T @ shares
    return value, demand, (np.diag(demand) - products) / temperature


def _at_prices(
    scores: np.ndarray, capacities: np.ndarray, prices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each user asks for the best offer that has room, and a full one keeps those with most to
    lose. Returns the offers, and how little each user would have lost by another."""
    offers, margins = np.full(len(scores), NOTHING), np.zeros(len(scores))
    room = capacities.copy()
    # Then what is left goes to those who had turned it down at its price.
    for is_priced in (True, False):
        waiting = np.flatnonzero(offers == NOTHING)
        while len(waiting) and room.any():
            asked = np.where(room > 0, prices * is_priced, np.inf)
            wanted, best, second = map(
                np.concatenate, zip(*map(_best_two, _gains(scores, asked, waiting)), strict=True)
            )
            losses = np.abs(best - second.clip(0))
            if is_priced and len(waiting) == len(scores) and (room == capacities).all():
                margins = losses
            order = np.lexsort((-(losses * is_priced + TIE_BREAK * best), wanted))
            order = order[best[order] > 0]
            waiting, wanted = waiting[order], wanted[order]
            is_kept = places_in_runs(wanted) < room[wanted]
            offers[waiting[is_kept]] = wanted[is_kept]
            room -= np.bincount(wanted[is_kept], minlength=len(room))
            margins[waiting[~is_kept if is_priced else is_kept]] = 0  # not what they first chose
            waiting = waiting[~is_kept]
    return offers, margins


def _best_two(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cells = np.arange(len(gains)), gains.argmax(axis=1)
    best = gains[cells]
    gains[cells] = -np.inf
    return cells[1], best, gains.max(axis=1)


def _settle(
    scores: np.ndarray,
    capacities: np.ndarray,
    prices: np.ndarray,
    offers: np.ndarray,
    margins: np.ndarray,
) -> bool:
    """Assigns again, in place, the users with the least margins. Says if that was every choice."""
    count = scores.shape[1]
    choices = min(count, max(MIN_CHOICES, EXACT_CELLS // len(scores)))
    users = np.sort(np.argsort(margins, kind="stable")[: EXACT_CELLS // choices])
    own = scores[users]
    gains = np.where(np.arange(count) == offers[users, None], np.inf, own - prices)
    columns = np.argpartition(-gains, choices - 1, axis=1)[:, :choices].ravel()
    rows = np.arange(len(users)).repeat(choices)
    is_useful = own[rows, columns] > 0
    rows, columns = rows[is_useful], columns[is_useful]
    if len(rows):
        others = np.delete(offers, users)
        room = capacities - np.bincount(others[others != NOTHING], minlength=count)
        cells = np.append(rows, len(users) + columns), np.tile(np.arange(len(rows)), 2)
        limits = sparse.csr_array((np.ones(2 * len(rows)), cells), (len(users) + count, len(rows)))
        values = own[rows, columns].astype(float)
        # Every vertex of this polytope is whole, and crossover ends at one.
        solved = linprog(
            -values / values.mean(), limits, np.append(np.ones(len(users)), room),
            method="highs-ipm",
        )  # fmt: skip
        if not solved.success:
            return False
        is_chosen = solved.x > 0.5
        offers[users] = NOTHING
        offers[users[rows[is_chosen]]] = columns[is_chosen]
    return len(users) == len(scores) and choices == count

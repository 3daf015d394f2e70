"""Attention's weights and their gradient, for the CPU kernels.

A matrix of weights has a row for each key and a column for each query. So a softmax runs down the
rows, for 16 queries side by side. The columns past the last query only fill the lanes.
"""

import numpy as np

from habitus.nn.kernels import F32, exp, in_order
from habitus.nn.lanes import LANES, larger, load, multiply_add, store, zeros
from habitus.nn.products import accumulate, multiply, transposed


@in_order
def weigh(queries: np.ndarray, keys: np.ndarray, weights: np.ndarray) -> None:
    """Fills `weights`, which is `in_lanes(len(queries))` wide."""
    rescale(weights, exponentiate(queries, keys, weights))


@in_order
def exponentiate(queries: np.ndarray, keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """As `weigh`, but each column has yet to be multiplied by its scale in the returned row."""
    multiply(keys, transposed(queries), weights)
    scales = np.empty((1, weights.shape[1]), F32)
    for j in range(0, weights.shape[1], LANES):
        top = load(weights, 0, j)
        for i in range(len(keys)):
            top = larger(load(weights, i, j), top)
        total = zeros()
        for i in range(len(keys)):
            power = exp(load(weights, i, j) - top)
            store(weights, i, j, power)
            total = total + power
        store(scales, 0, j, F32(1) / total)
    return scales


@in_order
def rescale(weights: np.ndarray, scales: np.ndarray) -> None:
    for j in range(0, weights.shape[1], LANES):
        scale = load(scales, 0, j)
        for i in range(len(weights)):
            store(weights, i, j, load(weights, i, j) * scale)


@in_order
def weigh_backward(
    queries: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    grad_weights: np.ndarray,
    grad_queries: np.ndarray,
    grad_keys: np.ndarray,
) -> None:
    """Adds to the last two. `grad_weights` may be 16 wide, if it is the same for every query."""
    grad = np.empty_like(weights)
    for j in range(0, weights.shape[1], LANES):
        column = j % grad_weights.shape[1]
        expected = zeros()
        for i in range(len(keys)):
            expected = multiply_add(load(weights, i, j), load(grad_weights, i, column), expected)
        for i in range(len(keys)):
            store(grad, i, j, load(weights, i, j) * (load(grad_weights, i, column) - expected))
    grad_scores = grad[:, : len(queries)]
    accumulate(grad_queries, grad_scores.T, keys)
    accumulate(grad_keys, grad_scores, queries)

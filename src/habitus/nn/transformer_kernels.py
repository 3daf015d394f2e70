"""The steps of a Transformer's layer, and their gradients, for `transformer_cpu.py`."""

import numpy as np
from numba import njit

from habitus.nn.attention_weights import weigh, weigh_backward
from habitus.nn.kernels import F32, exp, kernel
from habitus.nn.lanes import LANES, load, multiply_add, store, sum_of, zeros
from habitus.nn.products import accumulate, in_lanes, multiply, product, transposed

BLOCK = 48  # queries at a time: whole tiles of a product either way round, and within cache
EPSILON = F32(1e-5)  # `nn.LayerNorm`'s


@kernel
def attend(
    offsets: np.ndarray,
    own_offsets: np.ndarray,
    heads: int,
    queries: np.ndarray,
    keys_values: np.ndarray,
    out: np.ndarray,
) -> None:
    for b in range(len(offsets) - 1):
        seen = keys_values[offsets[b] : offsets[b + 1]]
        for h in range(heads):
            head, value_head = _columns(h, heads, queries)
            for first in range(own_offsets[b], own_offsets[b + 1], BLOCK):
                rows = slice(first, min(first + BLOCK, own_offsets[b + 1]))
                block = queries[rows, head]
                weights = np.empty((len(seen), in_lanes(len(block))), F32)
                weigh(block, seen[:, head], weights)
                multiply(weights[:, : len(block)].T, seen[:, value_head], out[rows, head])


@kernel
def attend_backward(
    offsets: np.ndarray,
    own_offsets: np.ndarray,
    heads: int,
    queries: np.ndarray,
    keys_values: np.ndarray,
    grad_out: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of the queries, and of the keys and values. It computes the weights again."""
    grad_queries, grad_keys_values = np.zeros_like(queries), np.zeros_like(keys_values)
    for b in range(len(offsets) - 1):
        seen = keys_values[offsets[b] : offsets[b + 1]]
        grad_seen = grad_keys_values[offsets[b] : offsets[b + 1]]
        for h in range(heads):
            head, value_head = _columns(h, heads, queries)
            for first in range(own_offsets[b], own_offsets[b + 1], BLOCK):
                rows = slice(first, min(first + BLOCK, own_offsets[b + 1]))
                block, grad, keys = queries[rows, head], grad_out[rows, head], seen[:, head]
                weights = np.empty((len(seen), in_lanes(len(block))), F32)
                weigh(block, keys, weights)
                accumulate(grad_seen[:, value_head], weights[:, : len(block)], grad)
                grad_weights = product(seen[:, value_head], transposed(grad))
                weigh_backward(
                    block, keys, weights, grad_weights, grad_queries[rows, head], grad_seen[:, head]
                )
    return grad_queries, grad_keys_values


@njit
def _columns(h: int, heads: int, queries: np.ndarray) -> tuple[slice, slice]:
    """Those of a head's queries or keys, and of its values, which follow all the keys."""
    dim = queries.shape[1]
    start, stop = h * dim // heads, (h + 1) * dim // heads
    return slice(start, stop), slice(dim + start, dim + stop)


def drop(x: np.ndarray, keep: np.ndarray, boost: float) -> np.ndarray:
    return _drop(x.ravel(), keep.ravel(), F32(boost)).reshape(x.shape) if len(keep) else x


@kernel
def _drop(x: np.ndarray, keep: np.ndarray, boost: np.float32) -> np.ndarray:
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = x[i] * F32(keep[i]) * boost
    return out


@kernel
def gelu(x: np.ndarray) -> np.ndarray:
    flat, out = x.ravel(), np.empty(x.size, F32)
    for i in range(len(flat)):
        out[i] = flat[i] * _normal(flat[i])[0]
    return out.reshape(x.shape)


@kernel
def gelu_with_slopes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat, out, slopes = x.ravel(), np.empty(x.size, F32), np.empty(x.size, F32)
    for i in range(len(flat)):
        below, density = _normal(flat[i])
        out[i] = flat[i] * below
        slopes[i] = below + flat[i] * density
    return out.reshape(x.shape), slopes.reshape(x.shape)


@njit(inline="always")
def _normal(x: np.float32) -> tuple[np.float32, np.float32]:
    """The standard normal's distribution function, within 1e-7, and its density.

    This is formula 26.2.17 of Abramowitz and Stegun. Unlike `erf`, it vectorises.
    """
    density = exp(F32(-0.5) * x * x) * F32(0.3989422804)
    t = F32(1) / (F32(1) + F32(0.2316419) * abs(x))
    high = F32(1.781477937) + t * (F32(-1.821255978) + t * F32(1.330274429))
    tail = density * t * (F32(0.319381530) + t * (F32(-0.356563782) + t * high))
    return tail if x < 0 else F32(1) - tail, density


@kernel
def add_norm(
    topics: int,
    x: np.ndarray,
    change: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    standard: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fills the last three with the `TopicNorm` of `x + change`."""
    dim, share = x.shape[1], F32(1 / (x.shape[1] - topics))
    for i in range(len(x)):
        for j in range(topics):
            standard[i, j] = x[i, j] + change[i, j]
            out[i, j] = standard[i, j] * weight[0, j] + bias[0, j]
        total = squares = zeros()
        for j in range(topics, dim, LANES):
            total = total + load(x, i, j) + load(change, i, j)
        mean = sum_of(total) * share
        for j in range(topics, dim, LANES):
            store(standard, i, j, load(x, i, j) + load(change, i, j) - mean)
            centred = load(standard, i, j)  # with zeros past the end again
            squares = multiply_add(centred, centred, squares)
        scale = scales[i, 0] = F32(1) / np.sqrt(sum_of(squares) * share + EPSILON)
        for j in range(topics, dim, LANES):
            scaled = load(standard, i, j) * scale
            store(standard, i, j, scaled)
            store(out, i, j, multiply_add(scaled, load(weight, 0, j), load(bias, 0, j)))


@kernel
def norm_backward(
    topics: int, grad_out: np.ndarray, weight: np.ndarray, standard: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient of the norm's input, and [2, d]: those of its weight and its bias."""
    dim, share = standard.shape[1], F32(1 / (standard.shape[1] - topics))
    grad_x, sums = np.empty_like(standard), np.zeros((2, dim), F32)
    for i in range(len(standard)):
        for j in range(topics):
            sums[0, j] += grad_out[i, j] * standard[i, j]
            sums[1, j] += grad_out[i, j]
            grad_x[i, j] = grad_out[i, j] * weight[0, j]
        total = along = zeros()
        for j in range(topics, dim, LANES):
            grad, z = load(grad_out, i, j), load(standard, i, j)
            store(sums, 0, j, multiply_add(grad, z, load(sums, 0, j)))
            store(sums, 1, j, load(sums, 1, j) + grad)
            weighted = grad * load(weight, 0, j)
            total = total + weighted
            along = multiply_add(weighted, z, along)
        mean, slope = sum_of(total) * share, sum_of(along) * share
        for j in range(topics, dim, LANES):
            centred = load(grad_out, i, j) * load(weight, 0, j) - mean
            store(grad_x, i, j, (centred - load(standard, i, j) * slope) * scales[i, 0])
    return grad_x, sums

"""Pooled attention on the CPU, one head of one example at a time.

In torch the attention matrices go through main memory, padded, several times. Here each is worked
on in cache at its true size, and its products are taken in whichever order is cheaper.
"""

from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from habitus.nn.attention_weights import exponentiate, rescale, weigh_backward
from habitus.nn.kernels import F32, in_order, kernel, on_threads
from habitus.nn.lanes import LANES, load, multiply_add, store, sum_of, zeros
from habitus.nn.products import accumulate, in_lanes, multiply, product

# A fixed split, so that sums come out the same on any number of threads.
EXAMPLES_PER_TASK = 8
# Of a batch's attention matrices, for the backward pass. It computes any others again.
MAX_KEPT_FLOATS = 1 << 26


def pool_fused(tokens: Tensor, offsets: Tensor, w_q: Tensor, w_k: Tensor) -> Tensor:
    """As `pool_grouped`, in float32."""
    inputs = (x.float().contiguous() for x in (tokens, torch.stack([w_q, w_k])))
    return _Pool.apply(MAX_KEPT_FLOATS * torch.is_grad_enabled(), offsets, *inputs)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, limit: int, offsets: Tensor, tokens: Tensor, w: Tensor) -> Tensor:
        ctx.save_for_backward(offsets, tokens, w)
        _, sequences, _, heads, dim, width = w.shape
        pooled = torch.zeros((len(offsets) - 1) // sequences, sequences, 2, heads, dim)
        events = offsets[::sequences].diff().numpy()
        # For each example, at least the sum of the `size`s that `_attend` takes.
        each = events + (2 + sequences) * width + sequences * LANES
        floats = heads * (events * each + 4 * sequences * LANES)
        floats = np.add.reduceat(floats, np.arange(0, len(events), EXAMPLES_PER_TASK))
        floats = (floats + LANES) * (floats.cumsum() <= limit)
        ctx.kept = np.split(np.empty(floats.sum(), F32), floats.cumsum()[:-1])
        _run(ctx.kept, offsets, pooled, tokens[:0], tokens, w)
        return pooled

    @staticmethod
    def backward(ctx: Any, *grad_pooled: Tensor) -> tuple[Tensor | None, ...]:
        offsets, tokens, w = ctx.saved_tensors
        grad_tokens = torch.empty_like(tokens)
        grad_w = _run(ctx.kept, offsets, grad_pooled[0].contiguous(), grad_tokens, tokens, w)
        return None, None, grad_tokens, torch.from_numpy(grad_w)


def _run(kept: list[np.ndarray], *tensors: Tensor) -> np.ndarray:
    offsets, pooled, grad_tokens, tokens, w = (tensor.detach().numpy() for tensor in tensors)
    transposes = np.ascontiguousarray(w.mT)

    def task(number: int) -> np.ndarray:
        first = number * EXAMPLES_PER_TASK
        part, starts = pooled[first : first + EXAMPLES_PER_TASK], offsets[first * pooled.shape[1] :]
        room = kept[number][-kept[number].ctypes.data // 4 % LANES :]  # from a cache line's start
        return _attend(room, starts, part, grad_tokens, tokens, w, transposes)

    return reduce(iadd, on_threads(task, range(len(kept))))


@kernel
def _attend(
    kept: np.ndarray,
    offsets: np.ndarray,
    pooled: np.ndarray,
    grad_tokens: np.ndarray,
    tokens: np.ndarray,
    w: np.ndarray,
    transposes: np.ndarray,
) -> np.ndarray:
    """Forward, with `grad_tokens` empty: fills `pooled`, and `kept` unless that is empty.

    Backward: `pooled` holds its gradient; fills `grad_tokens` and returns the gradient of `w`,
    which is W_Q and W_K, stacked.
    """
    examples, sequences, _, heads, dim = pooled.shape
    backward, width = len(grad_tokens) > 0, w.shape[-1]
    grad_w = np.zeros_like(w[: 2 * backward])
    used = 0
    for b in range(examples):
        first, last = offsets[b * sequences], offsets[(b + 1) * sequences]
        grad_tokens[first:last].fill(0)
        for k in range(sequences):
            start, stop = offsets[b * sequences + k], offsets[b * sequences + k + 1]
            own = tokens[start:stop]
            for within in range(0 if sequences > 1 else 1, 2):
                seen, grad_seen = own, grad_tokens[start:stop]
                if not within:
                    seen = np.empty((last - first - len(own), dim), F32)
                    _copy(tokens[first:start], seen[: start - first])
                    _copy(tokens[stop:last], seen[start - first :])
                    grad_seen = np.zeros((len(seen) * backward, dim), F32)
                n, m = len(own), len(seen)
                # With few queries, it is cheaper to fold W_K into them than to project the keys.
                folds = (dim - width) * in_lanes(n) * m < width * dim * (m - n)
                size = m * in_lanes(n) + (n + m * (not folds)) * width
                size = in_lanes(size + m)
                means = np.empty((heads, m), F32)
                out = pooled[b, k, within]
                for h in range(heads):
                    q, key = (0, k, within, h), (1, k, within, h)
                    room = kept[used : used + size] if len(kept) else np.empty(size, F32)
                    used += size
                    weights, room = _carve(room, m, in_lanes(n))
                    projected, room = _carve(room, n, width)
                    keys, room = (seen, room) if folds else _carve(room, m, width)
                    mean, _ = _carve(room, 1, m)
                    is_new = not (backward and len(kept))
                    if is_new:
                        multiply(own, w[q], projected)
                    queries = product(projected, transposes[key]) if folds else projected
                    if is_new:
                        if not folds:
                            multiply(seen, w[key], keys)
                        scales = exponentiate(queries, keys, weights)
                        _mean_of_columns(weights, scales[:, :n], mean)
                        if backward or len(kept):
                            rescale(weights, scales)
                    _copy(mean, means[h : h + 1])
                    if not backward:
                        continue
                    grad_weights = _dot_in_lanes(seen, out[h : h + 1], F32(1 / n))
                    grad_queries = np.zeros_like(queries)
                    grad_keys = grad_seen if folds else np.zeros_like(keys)
                    weigh_backward(queries, keys, weights, grad_weights, grad_queries, grad_keys)
                    if folds:
                        accumulate(grad_w[key], grad_queries.T, projected)
                        grad_queries = product(grad_queries, w[key])
                    else:
                        accumulate(grad_w[key], seen.T, grad_keys)
                        accumulate(grad_seen, grad_keys, transposes[key])
                    accumulate(grad_w[q], own.T, grad_queries)
                    accumulate(grad_tokens[start:stop], grad_queries, transposes[q])
                if not backward:
                    multiply(means, seen, out)
                    continue
                accumulate(grad_seen, means.T, out)
                if not within:
                    _add(grad_tokens[first:start], grad_seen[: start - first])
                    _add(grad_tokens[stop:last], grad_seen[start - first :])
    return grad_w


@njit
def _carve(room: np.ndarray, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """A matrix at the start of `room`, and what is left."""
    return room[: rows * columns].reshape(rows, columns), room[rows * columns :]


@in_order
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        for j in range(0, out.shape[1], LANES):
            store(out, i, j, load(source, i, j))


@in_order
def _add(total: np.ndarray, part: np.ndarray) -> None:
    for i in range(len(total)):
        for j in range(0, total.shape[1], LANES):
            store(total, i, j, load(total, i, j) + load(part, i, j))


@in_order
def _mean_of_columns(matrix: np.ndarray, scales: np.ndarray, mean: np.ndarray) -> None:
    """Of those that have a scale, each times that."""
    share = F32(1 / scales.shape[1])
    for i in range(len(matrix)):
        total = zeros()
        for j in range(0, matrix.shape[1], LANES):
            total = multiply_add(load(matrix, i, j), load(scales, 0, j), total)
        mean[0, i] = sum_of(total) * share


@in_order
def _dot_in_lanes(matrix: np.ndarray, row: np.ndarray, scale: np.float32) -> np.ndarray:
    """The scaled product of each of the matrix's rows with `row`, 16 times over."""
    out = np.empty((len(matrix), LANES), F32)
    for i in range(len(matrix)):
        total = zeros()
        for j in range(0, matrix.shape[1], LANES):
            total = multiply_add(load(matrix, i, j), load(row, 0, j), total)
        store(out, i, 0, zeros() + sum_of(total) * scale)
    return out

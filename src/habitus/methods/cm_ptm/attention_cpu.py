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

from habitus.methods.cm_ptm.forms import bilinear_forms
from habitus.nn.kernels import F32, add, exp, kernel, on_threads

# A fixed split, so that sums come out the same on any number of threads.
EXAMPLES_PER_TASK = 16
# Of a batch's attention matrices, for the backward pass. It computes any others again.
MAX_KEPT_FLOATS = 1 << 26
# Scores within this of zero need no shift before they are exponentiated.
MILD_SCORE = F32(15)


def pool_fused(tokens: Tensor, offsets: Tensor, w_q: Tensor, w_k: Tensor) -> Tensor:
    """As `pool_grouped`, in float32."""
    inputs = (x.float().contiguous() for x in (tokens, w_q, w_k, bilinear_forms(w_q, w_k)))
    return _Pool.apply(MAX_KEPT_FLOATS * torch.is_grad_enabled(), offsets, *inputs)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, limit: int, offsets: Tensor, tokens: Tensor, *weights: Tensor) -> Tensor:
        ctx.save_for_backward(offsets, tokens, *weights)
        sequences, _, heads, dim, _ = weights[0].shape
        pooled = torch.zeros((len(offsets) - 1) // sequences, sequences, 2, heads, dim)
        events = offsets[::sequences].diff().numpy()
        # For each example, at least the sum of the `size`s that `_attend` takes.
        floats = heads * ((2 + sequences) * events * dim + (events + sequences) * (events + 2))
        floats = np.add.reduceat(floats, np.arange(0, len(events), EXAMPLES_PER_TASK))
        floats *= floats.cumsum() <= limit
        ctx.kept = np.split(np.empty(floats.sum(), F32), floats.cumsum()[:-1])
        _run(ctx.kept, offsets, pooled, tokens[:0], tokens, *weights)
        return pooled

    @staticmethod
    def backward(ctx: Any, *grad_pooled: Tensor) -> tuple[Tensor | None, ...]:
        offsets, tokens, *weights = ctx.saved_tensors
        grad_tokens = torch.empty_like(tokens)
        grads = _run(ctx.kept, offsets, grad_pooled[0].contiguous(), grad_tokens, tokens, *weights)
        return None, None, grad_tokens, *map(torch.from_numpy, grads)


def _run(kept: list[np.ndarray], *tensors: Tensor) -> tuple[np.ndarray, ...]:
    offsets, pooled, *others = (tensor.detach().numpy() for tensor in tensors)

    def task(number: int) -> tuple[np.ndarray, ...]:
        first = number * EXAMPLES_PER_TASK
        part = pooled[first : first + EXAMPLES_PER_TASK]
        return _attend(kept[number], offsets[first * pooled.shape[1] :], part, *others)

    return reduce(lambda *both: tuple(map(iadd, *both)), on_threads(task, range(len(kept))))


@kernel
def _attend(
    kept: np.ndarray,
    offsets: np.ndarray,
    pooled: np.ndarray,
    grad_tokens: np.ndarray,
    tokens: np.ndarray,
    w_q: np.ndarray,
    w_k: np.ndarray,
    forms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Forward, with `grad_tokens` empty: fills `pooled`, and `kept` unless that is empty.

    Backward: `pooled` holds its gradient; fills `grad_tokens` and returns the weights' gradients.
    """
    examples, sequences, _, heads, dim = pooled.shape
    backward, used = len(grad_tokens) > 0, 0
    some = sequences if backward else 0
    grad_q, grad_k = np.zeros_like(w_q[:some]), np.zeros_like(w_k[:some])
    grad_forms = np.zeros_like(forms[:some])
    for b in range(examples):
        first, last = offsets[b * sequences], offsets[(b + 1) * sequences]
        if backward:
            grad_tokens[first:last] = 0
        for k in range(sequences):
            start, stop = offsets[b * sequences + k], offsets[b * sequences + k + 1]
            own = tokens[start:stop]
            for within in range(0 if sequences > 1 else 1, 2):
                seen = own
                if not within:
                    seen = np.zeros((last - first - len(own), dim), F32)
                    add(seen[: start - first], tokens[first:start])
                    add(seen[start - first :], tokens[stop:last])
                n, m, width = len(own), len(seen), w_q.shape[-1]
                projects = width * ((n + m) * dim + n * m) < dim * n * (dim + m)
                to_queries, grad_to_queries = (w_q, grad_q) if projects else (forms, grad_forms)
                width = to_queries.shape[-1]
                size = (n + m * projects) * width + (n + 1) * (m + 1)
                grad_seen = np.zeros((m * backward, dim), F32)
                for h in range(heads):
                    head = k, within, h
                    room = kept[used : used + size] if len(kept) else np.empty(size, F32)
                    used += size
                    queries, room = _carve(room, n, width)
                    keys, room = _carve(room, m, width) if projects else (seen, room)
                    scores, room = _carve(room, n, m)
                    scales, mean = room[:n], room[n : n + m]
                    if not (backward and len(kept)):
                        np.dot(own, to_queries[head], queries)
                        if projects:
                            np.dot(seen, w_k[head], keys)
                        np.dot(queries, keys.T, scores)
                        _softmax_and_mean(scores, scales, mean)
                    out = pooled[b, k, within, h]
                    if not backward:
                        np.dot(mean, seen, out)
                        continue
                    grad_scores = _softmax_backward(scores, scales, np.dot(seen, out))
                    grad_queries = np.dot(grad_scores, keys)
                    add(grad_to_queries[head], np.dot(own.T, grad_queries))
                    add(grad_tokens[start:stop], np.dot(grad_queries, to_queries[head].T))
                    grad_keys = np.dot(grad_scores.T, queries)
                    if projects:
                        add(grad_k[head], np.dot(seen.T, grad_keys))
                        grad_keys = np.dot(grad_keys, w_k[head].T)
                    _add_with_outer(grad_seen, grad_keys, mean, out)
                if backward and within:
                    add(grad_tokens[start:stop], grad_seen)
                elif backward:
                    add(grad_tokens[first:start], grad_seen[: start - first])
                    add(grad_tokens[stop:last], grad_seen[start - first :])
    return grad_q, grad_k, grad_forms


@njit
def _carve(room: np.ndarray, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """A matrix at the start of `room`, and what is left."""
    return room[: rows * columns].reshape(rows, columns), room[rows * columns :]


@njit(fastmath=True, error_model="numpy")
def _softmax_and_mean(scores: np.ndarray, scales: np.ndarray, mean: np.ndarray) -> None:
    """Exponentiates `scores` in place, and fills in 1 / each row's sum, and the rows' mean softmax.

    Rows are short, so it runs over the whole matrix at once where it can.
    """
    flat, is_sharp = scores.ravel(), 0
    for i in range(len(flat)):
        is_sharp |= abs(flat[i]) > MILD_SCORE
    if is_sharp:
        for row in scores:
            top = row[0]
            for j in range(len(row)):
                top = max(top, row[j])
            for j in range(len(row)):
                row[j] -= top
    for i in range(len(flat)):
        flat[i] = exp(flat[i])
    np.dot(scores, np.ones(len(mean), F32), scales)
    for i in range(len(scales)):
        scales[i] = F32(1) / scales[i]
    np.dot(scales / F32(len(scales)), scores, mean)


# These two keep the order of their operations. Free to change it, the compiler rounds one way in a
# fresh kernel and another in a cached one, and a seed would not always train the same model.
@njit(fastmath=False)
def _add_with_outer(total: np.ndarray, part: np.ndarray, u: np.ndarray, v: np.ndarray) -> None:
    for i in range(len(u)):
        for j in range(len(v)):
            total[i, j] += part[i, j] + u[i] * v[j]


@njit(fastmath=False, error_model="numpy")
def _softmax_backward(scores: np.ndarray, scales: np.ndarray, grad_mean: np.ndarray) -> np.ndarray:
    """The gradient of the scores, from their exponentials."""
    totals, grad = np.dot(scores, grad_mean), np.empty_like(scores)
    for i in range(len(scores)):
        expected, fraction = totals[i] * scales[i], scales[i] / F32(len(scores))
        for j in range(len(grad_mean)):
            grad[i, j] = scores[i, j] * (grad_mean[j] - expected) * fraction
    return grad

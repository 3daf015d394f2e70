"""Pooled attention on the CPU, one example at a time.

In torch the attention matrices go through main memory, padded, several times. Here an example's
stay in cache at their true size, and the backward pass recomputes them instead of storing them.
"""

from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from habitus.nn.kernels import F32, FAST, add, exp, on_threads

# A fixed split, so that sums come out the same on any number of threads.
EXAMPLES_PER_TASK = 16


def pool_fused(tokens: Tensor, offsets: Tensor, forms: Tensor) -> Tensor:
    """As `pool_grouped`, in float32."""
    return _Pool.apply(tokens.float().contiguous(), offsets, forms.float().contiguous())


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tokens: Tensor, offsets: Tensor, forms: Tensor) -> Tensor:
        ctx.save_for_backward(tokens, offsets, forms)
        sequences, _, dim, width = forms.shape
        pooled = torch.zeros((len(offsets) - 1) // sequences, sequences, 2, width // dim, dim)
        _run(tokens, offsets, forms, pooled, torch.empty(0, dim))
        return pooled

    @staticmethod
    def backward(ctx: Any, *grad_pooled: Tensor) -> tuple[Tensor, None, Tensor]:
        tokens, offsets, forms = ctx.saved_tensors
        grad_tokens = torch.empty_like(tokens)
        grad_forms = _run(tokens, offsets, forms, grad_pooled[0].contiguous(), grad_tokens)
        return grad_tokens, None, torch.from_numpy(grad_forms)


def _run(*tensors: Tensor) -> np.ndarray:
    tokens, offsets, forms, pooled, grad_tokens = (tensor.detach().numpy() for tensor in tensors)

    def task(first: int) -> np.ndarray:
        part = pooled[first : first + EXAMPLES_PER_TASK]
        return _attend(tokens, offsets[first * len(forms) :], forms, part, grad_tokens)

    return reduce(iadd, on_threads(task, range(0, len(pooled), EXAMPLES_PER_TASK)))


@njit(nogil=True, cache=True, fastmath=FAST, error_model="numpy")
def _attend(
    tokens: np.ndarray,
    offsets: np.ndarray,
    forms: np.ndarray,
    pooled: np.ndarray,
    grad_tokens: np.ndarray,
) -> np.ndarray:
    """Forward, with `grad_tokens` empty: fills `pooled`.

    Backward: `pooled` holds its gradient; fills `grad_tokens` and returns the forms' gradient.
    """
    examples, sequences, _, heads, dim = pooled.shape
    backward = len(grad_tokens) > 0
    grad_forms = np.zeros((sequences if backward else 0, 2, dim, heads * dim), F32)
    for b in range(examples):
        first, last = offsets[b * sequences], offsets[(b + 1) * sequences]
        if backward:
            grad_tokens[first:last] = 0
        for k in range(sequences):
            start, stop = offsets[b * sequences + k], offsets[b * sequences + k + 1]
            own = tokens[start:stop]
            for within in range(0 if sequences > 1 else 1, 2):
                keys = own
                if not within:
                    keys = np.zeros((last - first - len(own), dim), F32)
                    add(keys[: start - first], tokens[first:start])
                    add(keys[start - first :], tokens[stop:last])
                # Row i * H + h is query i of head h.
                queries = np.dot(own, forms[k, within]).reshape(len(own) * heads, dim)
                scores = np.dot(queries, keys.T)
                weights, scales = _softmax_and_mean(scores, heads)
                if not backward:
                    np.dot(weights, keys, pooled[b, k, within])
                    continue
                grad_out = pooled[b, k, within]
                _softmax_backward(scores, scales, np.dot(grad_out, keys.T))
                grad_queries = np.dot(scores, keys).reshape(len(own), heads * dim)
                grad_keys = np.dot(scores.T, queries)
                add(grad_keys, np.dot(weights.T, grad_out))
                add(grad_forms[k, within], np.dot(own.T, grad_queries))
                add(grad_tokens[start:stop], np.dot(grad_queries, forms[k, within].T))
                if within:
                    add(grad_tokens[start:stop], grad_keys)
                else:
                    add(grad_tokens[first:start], grad_keys[: start - first])
                    add(grad_tokens[stop:last], grad_keys[start - first :])
    return grad_forms


@njit(fastmath=True, error_model="numpy")
def _softmax_and_mean(scores: np.ndarray, heads: int) -> tuple[np.ndarray, np.ndarray]:
    """Exponentiates `scores` in place. Returns each head's mean softmax, and 1 / each row's sum."""
    rows, keys = scores.shape
    weights, scales = np.zeros((heads, keys), F32), np.zeros(rows, F32)
    for i in range(rows):
        top = scores[i, 0]
        for j in range(keys):
            top = max(top, scores[i, j])
        total = F32(0)
        for j in range(keys):
            scores[i, j] = exp(scores[i, j] - top)
            total += scores[i, j]
        scales[i] = F32(1) / total
        head, share = i % heads, scales[i] / F32(rows // heads)
        for j in range(keys):
            weights[head, j] += scores[i, j] * share
    return weights, scales


@njit(fastmath=FAST, error_model="numpy")
def _softmax_backward(scores: np.ndarray, scales: np.ndarray, grad_weights: np.ndarray) -> None:
    """Turns the exponentiated scores into the gradient of the scores, in place."""
    rows, keys = scores.shape
    heads = len(grad_weights)
    for i in range(rows):
        head, expected = i % heads, F32(0)
        for j in range(keys):
            expected += scores[i, j] * grad_weights[head, j]
        expected *= scales[i]
        share = scales[i] / F32(rows // heads)
        for j in range(keys):
            scores[i, j] *= (grad_weights[head, j] - expected) * share

"""A Transformer's layer on the CPU, over ragged sequences.

In torch each of a layer's two dozen steps goes through main memory, padded. Here a thread takes
about a thousand tokens through all of them, in cache. `transformer_kernels.py` has the steps.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import batched, pairwise
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from habitus.nn import transformer_kernels as steps
from habitus.nn.kernels import F32, on_threads
from habitus.nn.products import add_product

# A fixed split, so that sums come out the same on any number of threads.
TOKENS_PER_TASK = 768


class Sequences(NamedTuple):
    """B sequences of N tokens, of which R need new states: all, or each one's first."""

    offsets: np.ndarray  # [B + 1] among the N
    own_offsets: np.ndarray  # [B + 1] among the R
    heads: int
    keeps: np.ndarray  # [2, R, d] which elements pass each dropout; [2, 0, d] if there is none
    boost: float  # for those that pass
    topics: int  # the first dimensions, which the norms only scale


def run_layer(sequences: Sequences, x: Tensor, own: Tensor, weights: list[Tensor]) -> Tensor:
    """[R, d]: the new states of `own` [R, d], which attend to `x` [N, d].

    `weights` has a weight and a bias for each of `_Parts`. The query's are already scaled.
    """
    inputs = (tensor.float().contiguous() for tensor in (x, own, *weights))
    return _Layer.apply(sequences, torch.is_grad_enabled(), *inputs)


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sequences: Sequences, trains: bool, *tensors: Tensor) -> Tensor:
        x, own, *weights = (tensor.detach().numpy() for tensor in tensors)
        parts, out = _Parts.of(weights), np.empty_like(own)
        kept = _Trace.empty(x, own) if trains else None

        def task(group: _Group) -> None:
            inputs = x[group.tokens], own[group.rows]
            trace = kept.of(group) if kept else _Trace.empty(*inputs)
            _forward(parts, group.sequences, *inputs, trace, out[group.rows])

        ctx.groups = list(_groups(sequences))
        list(on_threads(task, ctx.groups))
        ctx.save_for_backward(*tensors, *map(torch.from_numpy, kept or ()))
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, *grad_out: Tensor) -> tuple[Tensor | None, ...]:
        x, own, *saved = (tensor.detach().numpy() for tensor in ctx.saved_tensors)
        weights, kept = saved[: -len(_Trace._fields)], _Trace(*saved[-len(_Trace._fields) :])
        parts, grad = _Parts.of(weights), grad_out[0].contiguous().numpy()
        grad_x, grad_own = np.empty_like(x), np.empty_like(own)

        def task(group: _Group) -> list[np.ndarray]:
            tokens, rows, sequences = group
            inputs = x[tokens], own[rows], kept.of(group), grad[rows]
            return _backward(parts, sequences, *inputs, grad_x[tokens], grad_own[rows])

        totals = reduce(
            lambda *both: list(map(iadd, *both)),
            on_threads(task, ctx.groups),
            [np.zeros_like(each) for each in weights],
        )
        return None, None, *map(torch.from_numpy, (grad_x, grad_own, *totals))


class _Group(NamedTuple):
    tokens: slice
    rows: slice
    sequences: Sequences


def _groups(whole: Sequences) -> Iterator[_Group]:
    _, firsts = np.unique(whole.offsets[:-1] // TOKENS_PER_TASK, return_index=True)
    for first, last in pairwise([*firsts, len(whole.offsets) - 1]):
        offsets, own = whole.offsets[first : last + 1], whole.own_offsets[first : last + 1]
        rows = slice(own[0], own[-1])
        part = whole._replace(
            offsets=offsets - offsets[0], own_offsets=own - own[0], keeps=whole.keeps[:, rows]
        )
        yield _Group(slice(offsets[0], offsets[-1]), rows, part)


class _Trace(NamedTuple):
    """What the backward pass needs of the forward one."""

    keys_values: np.ndarray
    queries: np.ndarray
    attended: np.ndarray
    standard1: np.ndarray  # the first norm's result, before its weight and bias
    scales1: np.ndarray  # 1 / the standard deviation
    middle: np.ndarray
    wide: np.ndarray  # before GELU
    standard2: np.ndarray
    scales2: np.ndarray

    @classmethod
    def empty(cls, x: np.ndarray, own: np.ndarray) -> "_Trace":
        rows, dim = own.shape
        widths = dim, dim, dim, 1, dim, 4 * dim, dim, 1
        return cls(np.empty((len(x), 2 * dim), F32), *(np.empty((rows, w), F32) for w in widths))

    def of(self, group: _Group) -> "_Trace":
        return _Trace(self.keys_values[group.tokens], *(each[group.rows] for each in self[1:]))


class _Part:
    """A linear map or a norm."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray) -> None:
        self.weight, self.bias = np.atleast_2d(weight, bias)
        self._transposed = self.weight.T.copy()

    def project(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((len(x), len(self.weight)), F32) if out is None else out
        add_product(self.bias, x, self._transposed, out)
        return out

    def project_backward(
        self,
        x: np.ndarray,
        grad: np.ndarray,
        grad_x: np.ndarray,
        residual: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        """Fills `grad_x`, with a residual's gradient added. Returns the weight's and the bias's."""
        grad_weight = np.empty_like(self.weight)
        add_product(grad_weight[:0], grad.T, x, grad_weight)
        add_product(grad_x[:0] if residual is None else residual, grad, self.weight, grad_x)
        return [grad_weight, grad.sum(axis=0)]


class _Parts(NamedTuple):
    query: _Part
    key_value: _Part
    out: _Part
    norm1: _Part
    widen: _Part
    narrow: _Part
    norm2: _Part

    @classmethod
    def of(cls, weights: list[np.ndarray]) -> "_Parts":
        return cls(*(_Part(*pair) for pair in batched(weights, 2)))


def _forward(
    parts: _Parts, sequences: Sequences, x: np.ndarray, own: np.ndarray, t: _Trace, out: np.ndarray
) -> None:
    offsets, own_offsets, heads, keeps, boost, topics = sequences
    parts.key_value.project(x, t.keys_values)
    parts.query.project(own, t.queries)
    steps.attend(offsets, own_offsets, heads, t.queries, t.keys_values, t.attended)
    change = steps.drop(parts.out.project(t.attended), keeps[0], boost)
    steps.add_norm(
        topics, own, change, parts.norm1.weight, parts.norm1.bias, t.standard1, t.scales1, t.middle
    )
    active = steps.gelu(parts.widen.project(t.middle, t.wide))
    change = steps.drop(parts.narrow.project(active), keeps[1], boost)
    steps.add_norm(
        topics, t.middle, change, parts.norm2.weight, parts.norm2.bias, t.standard2, t.scales2, out
    )


def _backward(
    parts: _Parts,
    sequences: Sequences,
    x: np.ndarray,
    own: np.ndarray,
    t: _Trace,
    grad_out: np.ndarray,
    grad_x: np.ndarray,
    grad_own: np.ndarray,
) -> list[np.ndarray]:
    """Fills the last two, and returns the weights' gradients."""
    offsets, own_offsets, heads, keeps, boost, topics = sequences
    grad_sum, norm2 = steps.norm_backward(
        topics, grad_out, parts.norm2.weight, t.standard2, t.scales2
    )
    active, slopes = steps.gelu_with_slopes(t.wide)
    grad_wide, grad = np.empty_like(t.wide), np.empty_like(own)
    narrow = parts.narrow.project_backward(active, steps.drop(grad_sum, keeps[1], boost), grad_wide)
    grad_wide *= slopes
    widen = parts.widen.project_backward(t.middle, grad_wide, grad, grad_sum)
    grad_sum, norm1 = steps.norm_backward(topics, grad, parts.norm1.weight, t.standard1, t.scales1)
    out = parts.out.project_backward(t.attended, steps.drop(grad_sum, keeps[0], boost), grad)
    grad_queries, grad_keys_values = steps.attend_backward(
        offsets, own_offsets, heads, t.queries, t.keys_values, grad
    )
    query = parts.query.project_backward(own, grad_queries, grad_own, grad_sum)
    key_value = parts.key_value.project_backward(x, grad_keys_values, grad_x)
    return [*query, *key_value, *out, *norm1, *widen, *narrow, *norm2]

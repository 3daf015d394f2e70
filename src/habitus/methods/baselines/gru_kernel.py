"""A GRU on the CPU, over ragged sequences whose inputs are sums of a table's rows.

torch's GRU takes a dozen calls for each step, and projects every token. Here a step is one matrix
product and one pass, and only the table's rows were projected.
"""

from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from habitus.nn.kernels import F32, exp, kernel, on_threads

# A fixed split, so that sums come out the same on any number of threads.
SEQUENCES_PER_TASK = 80


def last_gru_states(
    table: Tensor, rows: Tensor, offsets: Tensor, weight: Tensor, bias: Tensor
) -> Tensor:
    """[B, H], where token n's W_ih x + b_ih is the sum of the rows `rows[n]` of `table` [U, 3H].

    `weight` and `bias` are torch's W_hh and b_hh.
    """
    return _GRU.apply(table, rows, offsets, weight, bias, torch.is_grad_enabled())


class _GRU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        table, rows, offsets, weight, bias = (t.detach().contiguous().numpy() for t in inputs[:5])
        lengths, width, transposed = np.diff(offsets), weight.shape[1], weight.T.copy()
        order = np.argsort(-lengths, kind="stable")
        last = np.zeros((len(order), width), F32)

        def task(first: int) -> tuple[np.ndarray, ...]:
            own = order[first : first + SEQUENCES_PER_TASK]
            alive = np.searchsorted(-lengths[own], -np.arange(lengths[own[0]]))  # at each step
            kept = alive.sum() if inputs[5] else len(own)
            trace = [np.empty((kept, k * width), F32) for k in (3, 1, 1)]
            last[own] = _forward(table, rows, offsets[own], alive, transposed, bias, *trace)
            return own, offsets[own], alive, *trace

        ctx.tasks = list(on_threads(task, range(0, len(order), SEQUENCES_PER_TASK)))
        ctx.inputs = len(table), rows, weight
        return torch.from_numpy(last)

    @staticmethod
    def backward(ctx: Any, *grad_last: Tensor) -> tuple[Tensor | None, ...]:
        (size, rows, weight), grad = ctx.inputs, grad_last[0].numpy()

        def task(kept: tuple[np.ndarray, ...]) -> np.ndarray:
            own, starts, alive, gates, new, before = kept
            grads = np.zeros((size + weight.shape[1] + 1, len(weight)), F32)
            _backward(grads, rows, starts, alive, weight, grad[own], gates, new, before)
            grads[size:-1], grads[-1] = before.T @ gates, gates.sum(axis=0)
            return grads

        grads = torch.from_numpy(reduce(iadd, on_threads(task, ctx.tasks)))
        del ctx.tasks  # overwritten by their gradients
        return grads[:size], None, None, grads[size:-1].T, grads[-1], None


@kernel
def _forward(
    table: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    alive: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    gates: np.ndarray,
    new: np.ndarray,
    before: np.ndarray,
) -> np.ndarray:
    """Sequences are longest first. Where there is room, keeps for each token its gates
    (r, z, W_hn h + b_hn), its n, and the state before it."""
    width = len(weight)
    state, x, done = np.zeros((len(starts), width), F32), np.zeros(3 * width, F32), 0
    for step, count in enumerate(alive):
        done = done if done + count <= len(gates) else 0
        np.dot(state[:count], weight, gates[done : done + count])
        for i in range(count):
            g, n, h, old = gates[done + i], new[done + i], state[i], before[done + i]
            x[:] = 0
            for row in rows[starts[i] + step]:
                for j in range(3 * width):
                    x[j] += table[row, j]
            for j in range(2 * width):
                g[j] = _sigmoid(g[j] + bias[j] + x[j])
            r, z, recalled = g[:width], g[width:], g[2 * width :]
            x_n, bias_n = x[2 * width :], bias[2 * width :]
            for j in range(width):
                recalled[j] += bias_n[j]
            for j in range(width):
                n[j] = F32(2) * _sigmoid(F32(2) * (x_n[j] + r[j] * recalled[j])) - F32(1)
            for j in range(width):
                old[j] = h[j]
                h[j] = n[j] + z[j] * (h[j] - n[j])
        done += count
    return state


@kernel
def _backward(
    grad_table: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    alive: np.ndarray,
    weight: np.ndarray,
    grad_state: np.ndarray,
    gates: np.ndarray,
    new: np.ndarray,
    before: np.ndarray,
) -> None:
    """Adds to `grad_table`, and turns `gates` into the gradient of W_hh h + b_hh."""
    width, done = weight.shape[1], len(gates)
    x = np.zeros(3 * width, F32)
    x_r, x_z, x_n = x[:width], x[width:], x[2 * width :]
    for step in range(len(alive) - 1, -1, -1):
        count = alive[step]
        done -= count
        for i in range(count):
            g, n, h, old = gates[done + i], new[done + i], grad_state[i], before[done + i]
            r, z, recalled = g[:width], g[width:], g[2 * width :]
            for j in range(width):
                x_n[j] = h[j] * (F32(1) - z[j]) * (F32(1) - n[j] * n[j])
            for j in range(width):
                x_z[j] = h[j] * (old[j] - n[j]) * z[j] * (F32(1) - z[j])
            for j in range(width):
                x_r[j] = x_n[j] * recalled[j] * r[j] * (F32(1) - r[j])
            for j in range(width):
                recalled[j] = x_n[j] * r[j]
                h[j] *= z[j]
            for j in range(2 * width):
                g[j] = x[j]
            for row in rows[starts[i] + step]:
                for j in range(3 * width):
                    grad_table[row, j] += x[j]
        back = np.dot(gates[done : done + count], weight)
        for i in range(count):
            for j in range(width):
                # A gradient that fades over a long sequence would end in slow denormals.
                total = grad_state[i, j] + back[i, j]
                grad_state[i, j] = F32(0) if abs(total) < F32(1e-20) else total


@njit(fastmath=True, inline="always", error_model="numpy")
def _sigmoid(x: Any) -> Any:
    small = exp(-abs(x))
    return (F32(1) if x >= 0 else small) / (F32(1) + small)

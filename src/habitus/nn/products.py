"""Products of small matrices, for the CPU kernels.

BLAS first copies its operands into a layout of its own, and Numba can neither give it a slice of
columns nor have it add to a result. At attention's sizes, that costs as much as the arithmetic.
"""

from functools import partial

import numpy as np

from habitus.nn.kernels import in_order, kernel
from habitus.nn.lanes import LANES, load, multiply_add, spread, store, zeros

ROWS = 6  # of lanes, which with one of `b` fill AVX2's registers
DEPTH = 64  # rows of `b` at a time, so that they stay in cache


@partial(kernel, fastmath=False)
def add_product(start: np.ndarray, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out = start + a @ b. `start` may be `out`, one row for all, or have no rows.

    Only `a` may be a transposed view.
    """
    last = len(a) - 1
    for first in range(0, len(b), DEPTH):
        before = out if first else start
        top = len(before) - 1
        for i in range(0, len(a), ROWS):
            # At the end, the last row is computed several times over.
            r = (
                i, min(i + 1, last), min(i + 2, last),
                min(i + 3, last), min(i + 4, last), min(i + 5, last),
            )  # fmt: skip
            for j in range(0, b.shape[1], LANES):
                c0 = c1 = c2 = c3 = c4 = c5 = zeros()
                for k in range(first, min(first + DEPTH, len(b))):
                    row = load(b, k, j)
                    c0 = multiply_add(spread(a, r[0], k), row, c0)
                    c1 = multiply_add(spread(a, r[1], k), row, c1)
                    c2 = multiply_add(spread(a, r[2], k), row, c2)
                    c3 = multiply_add(spread(a, r[3], k), row, c3)
                    c4 = multiply_add(spread(a, r[4], k), row, c4)
                    c5 = multiply_add(spread(a, r[5], k), row, c5)
                if top >= 0:
                    c0 = c0 + load(before, min(r[0], top), j)
                    c1 = c1 + load(before, min(r[1], top), j)
                    c2 = c2 + load(before, min(r[2], top), j)
                    c3 = c3 + load(before, min(r[3], top), j)
                    c4 = c4 + load(before, min(r[4], top), j)
                    c5 = c5 + load(before, min(r[5], top), j)
                store(out, r[0], j, c0)
                store(out, r[1], j, c1)
                store(out, r[2], j, c2)
                store(out, r[3], j, c3)
                store(out, r[4], j, c4)
                store(out, r[5], j, c5)


# Once for matrices of any strides, and not for each layout of each.
add_product.compile("void(f4[:, :], f4[:, :], f4[:, :], f4[:, :])")
add_product.disable_compile()


@in_order
def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    add_product(out[:0], a, b, out)


@in_order
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = np.empty((len(a), b.shape[1]), np.float32)
    multiply(a, b, out)
    return out


@in_order
def accumulate(total: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """total += a @ b."""
    add_product(total, a, b, total)


@in_order
def in_lanes(count: int) -> int:
    """Rounded up to fill the last lanes."""
    return -(-count // LANES) * LANES


@in_order
def transposed(matrix: np.ndarray) -> np.ndarray:
    """A copy, with columns of zeros to fill the last lanes."""
    rows, columns = matrix.shape
    out = np.zeros((columns, in_lanes(rows)), np.float32)
    for i in range(rows):
        for j in range(columns):
            out[j, i] = matrix[i, j]
    return out

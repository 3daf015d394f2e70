"""What the CPU kernels share."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (Numba calls SciPy's BLAS, which must be loaded to be limited)
import torch
from numba import njit
from threadpoolctl import ThreadpoolController

from habitus.nn.lanes import larger, multiply_add, nearest_integer, power_of_two

F32 = np.float32
# Lets sums be reordered, which vectorises them, and still lets a NaN through.
FAST = {"reassoc", "contract", "arcp", "nsz"}


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def kernel(function: Callable[..., Any], fastmath: set[str] | bool = FAST) -> Any:
    """Compiled on first use, and kept on disk if some cache folder can be written."""
    compiled = njit(nogil=True, fastmath=fastmath, error_model="numpy")(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


# For what kernels call. Free to change the order of its operations, the compiler rounds one way in
# a fresh kernel and another in a cached one, and a seed would not always train the same model.
in_order = njit(fastmath=False, error_model="numpy")


def on_threads[Result](task: Callable[[Any], Result], parts: Iterable[Any]) -> Iterator[Result]:
    """As `map`, on as many threads as torch has."""
    with (
        _libraries().limit(limits=1, user_api="blas"),
        ThreadPoolExecutor(torch.get_num_threads()) as threads,
    ):
        yield from (threads.map if torch.get_num_threads() > 1 else map)(task, parts)


@njit(inline="always")
def exp(x: Any) -> Any:
    """exp(x) for x up to 80, to float32's precision. Unlike the C library's, it vectorises."""
    # The floor, e⁻³⁰, is lost beside a row's largest, and keeps denormals out of the gradients.
    power = larger(x, F32(-30)) * F32(1.4426950409)
    integer = nearest_integer(power)
    r = power - integer
    # Taylor's series of 2ʳ on [-½, ½], in pairs of terms that need not wait for each other.
    square = r * r
    low = multiply_add(r, F32(0.6931471806), F32(1))
    middle = multiply_add(r, F32(0.0555041087), F32(0.2402265070))
    high = multiply_add(r, F32(0.0013333558), F32(0.0096181291))
    high = multiply_add(square, F32(0.0001540353), high)
    series = multiply_add(square * square, high, multiply_add(square, middle, low))
    return series * power_of_two(integer)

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

F32 = np.float32
# Lets sums be reordered, which vectorises them, and still lets a NaN through.
FAST = {"reassoc", "contract", "arcp", "nsz"}


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled on first use, and kept on disk if some cache folder can be written."""
    compiled = njit(nogil=True, fastmath=FAST, error_model="numpy")(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def on_threads[Result](task: Callable[[Any], Result], parts: Iterable[Any]) -> Iterator[Result]:
    """As `map`, on as many threads as torch has."""
    with (
        _libraries().limit(limits=1, user_api="blas"),
        ThreadPoolExecutor(torch.get_num_threads()) as threads,
    ):
        yield from threads.map(task, parts)


@njit(fastmath=FAST)
def add(total: np.ndarray, part: np.ndarray) -> None:
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            total[i, j] += part[i, j]


@njit(fastmath=True, inline="always")
def exp(x: Any) -> Any:
    """exp(x) for x up to 80, to float32's precision. Unlike the C library's, it vectorises."""
    # The floor, e⁻³⁰, is lost beside a row's largest, and keeps denormals out of the gradients.
    power = max(x, F32(-30)) * F32(1.4426950409)
    integer = np.floor(power + F32(0.5))
    r = power - integer
    # Taylor's series of 2ʳ on [-½, ½], times 2^integer written straight into the exponent's bits.
    high = F32(0.0096181291) + r * (F32(0.0013333558) + r * F32(0.0001540353))
    series = F32(1) + r * (
        F32(0.6931471806) + r * (F32(0.2402265070) + r * (F32(0.0555041087) + r * high))
    )
    return series * np.int32((np.int32(integer) + 127) << 23).view(F32)

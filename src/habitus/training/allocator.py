"""Has the C library reuse the memory that a training step frees."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The settings of glibc's `mallopt`.
TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4
KEEPING = {MMAP_MAX: 0, TRIM_THRESHOLD: -1}
# They cannot be read back. These are what glibc comes to by itself, once large blocks are freed.
USUAL = {MMAP_MAX: 1 << 16, MMAP_THRESHOLD: 32 << 20, TRIM_THRESHOLD: 64 << 20}


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc returns each large block to the system, which then has to clear its pages again for
    the next step. That can be a quarter of a step's time. This returns them at the end."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in KEEPING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)

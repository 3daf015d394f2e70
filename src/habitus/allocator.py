"""Has the C library reuse the memory that one step of a long computation frees."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The settings of glibc's `mallopt`.
TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4
KEEPING = {MMAP_MAX: 0, TRIM_THRESHOLD: -1}
# They cannot be read back. These are what glibc comes to by itself, once large blocks are freed.
USUAL = {MMAP_MAX: 1 << 16, MMAP_THRESHOLD: 32 << 20, TRIM_THRESHOLD: 64 << 20}


_holders: list[None] = []  # one for each context that is open
_lock = threading.Lock()


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc returns each large block to the system, which then has to clear its pages again for
    the next. That can be a quarter of a training step's time. This returns them at the end."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    with _lock:
        _holders.append(None)
        for setting in KEEPING.items():
            libc.mallopt(*setting)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            for setting in () if _holders else USUAL.items():
                libc.mallopt(*setting)
        libc.malloc_trim(0)

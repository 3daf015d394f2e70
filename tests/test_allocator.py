"""Freed memory is kept during a long computation, and returned after it."""

import mmap
import platform
from pathlib import Path

import numpy as np
import pytest

from habitus.allocator import keeping_freed_memory

SIZE = 1 << 27


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def returned_when_freed():
    block = np.ones(SIZE, np.uint8)
    before = resident()
    del block
    return before - resident() > SIZE / 2


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_is_kept_only_for_a_while():
    with keeping_freed_memory():
        assert not returned_when_freed()
        kept = resident()
    assert kept - resident() > SIZE / 2


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_an_inner_context_does_not_end_the_outer():
    with keeping_freed_memory():
        with keeping_freed_memory():
            pass
        assert not returned_when_freed()

"""Chooses where, and at what precision, a model runs, and keeps that device fed."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from itertools import islice

import torch
from threadpoolctl import threadpool_limits

from habitus.errors import HabitusError
from habitus.progress import console

# Threads that build batches while the device computes. A CPU has no cores to spare for that.
LOADERS = {"cpu": 0, "cuda": 4}
MAX_BATCHES_AT_ONCE = 4  # on a CPU, where each takes its own memory


def choose_device(name: str | None) -> torch.device:
    """The named device; by default a GPU if there is one. A launcher gives each process its own."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    if name == "mps":  # it has no float64, and the kernels are for the CPU and CUDA
        console.print("Habitus does not run on Apple's GPU, and uses the CPU.")
        name = "cpu"
    if name == "cpu":  # without asking for GPUs, which would slow every request to a server
        return torch.device(name)
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in usable:
        raise HabitusError(f"There is no device {name!r}. This machine has {', '.join(usable)}.")
    return torch.device(name)


def own_randomness(device: torch.device) -> AbstractContextManager[None]:
    """Puts torch's generators back afterwards, so that the caller's draws are not disturbed."""
    return torch.random.fork_rng(devices=[device] if device.type == "cuda" else [])


def seed_draws(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` also notes a traceback for each kind of device, which takes 1 ms."""
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    """Also for the threads that are started meanwhile."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def one_thread() -> Iterator[None]:
    """For small operations, on which threads gain little, and wait long for a core that is busy."""
    with _torch_threads(1):
        yield


def side_by_side[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Shares torch's threads out by item, so that none waits while another builds a batch."""
    threads = torch.get_num_threads()
    found, rest = [task(items[0])], items[1:]  # the first builds the indexes, and loads kernels
    if (workers := min(threads, len(rest), MAX_BATCHES_AT_ONCE)) < 2:
        return [*found, *map(task, rest)]
    with (
        _torch_threads(threads // workers),
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(workers) as pool,
    ):
        return [*found, *pool.map(task, rest)]


def uses_bfloat16(device: torch.device, precision: str) -> bool:
    """With `auto`, whether the hardware has it: emulated, it is slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def prefetch[Item, LoadedBatch](
    load: Callable[[Item], LoadedBatch], items: Iterable[Item], device: torch.device
) -> Iterator[LoadedBatch]:
    """As `map`, a few items ahead of their use."""
    items, threads = iter(items), LOADERS[device.type]
    yield from map(load, islice(items, 1 if threads else None))  # the first builds the indexes
    if not threads:
        return
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[LoadedBatch]] = deque()
        for item in items:
            waiting.append(pool.submit(load, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)

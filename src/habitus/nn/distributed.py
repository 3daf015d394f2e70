"""Lets a loss see the whole batch when each process holds a shard of it.

The trainer weighs each process's loss by its fraction of the examples and adds up the gradients,
which is right for a plain mean over examples. A mean over anything else, or a loss that compares
examples, gathers what it needs here. Every process must make the same calls, in the same order.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor
from torch import distributed as dist
from torch.nn import functional as F

_fraction: ContextVar[float] = ContextVar("fraction", default=1.0)


@contextmanager
def batch_fraction(fraction: float) -> Iterator[None]:
    """Says what fraction of the batch this process holds."""
    token = _fraction.set(fraction)
    try:
        yield
    finally:
        _fraction.reset(token)


def exchange(x: Tensor) -> list[Tensor]:
    """Every process's x, without gradients. They may differ in shape."""
    shapes = [x.new_empty(x.ndim, dtype=torch.int64) for _ in range(dist.get_world_size())]
    dist.all_gather(shapes, torch.tensor(x.shape, device=x.device))
    sizes = [torch.Size(shape.tolist()) for shape in shapes]
    padded = F.pad(x.detach().flatten(), (0, 1 + max(s.numel() for s in sizes) - x.numel()))
    parts = [torch.empty_like(padded) for _ in sizes]
    dist.all_gather(parts, padded)
    return [part[: size.numel()].view(size) for part, size in zip(parts, sizes, strict=True)]


def all_gather_list(x: Tensor) -> list[Tensor]:
    """Each process's x. A loss made from them all is complete in each process, so this one's
    gradient is scaled up by as much as the trainer will scale the loss down."""
    if (fraction := _fraction.get()) == 1:
        return [x]
    parts = exchange(x)
    if x.requires_grad:
        parts[dist.get_rank()] = x.detach() + (x - x.detach()) / fraction
    return parts


def all_gather(x: Tensor, dim: int = 0) -> Tensor:
    return torch.cat(all_gather_list(x), dim)


def global_mean(totals: Tensor, counts: Tensor | int) -> Tensor:
    """totals / counts, each summed over the processes first; 0 where nothing is counted."""
    both = torch.stack([totals.float(), torch.as_tensor(counts, device=totals.device).float()])
    sums = all_gather(both[None]).sum(0)
    return sums[0] / sums[1].clamp(min=1)

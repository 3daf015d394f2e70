"""The processes that train one model together, as under `torchrun`."""

import atexit
import os
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch import distributed as dist

from habitus.nn.distributed import exchange
from habitus.progress import console


@dataclass(frozen=True)
class DistributedContext:
    """Each has the whole model, and takes a shard of every batch. By default, one alone."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "DistributedContext":
        """The processes of torch's group, which is started if a launcher has asked for one."""
        if not dist.is_initialized() and int(os.environ.get("WORLD_SIZE", "1")) > 1:
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(dist.destroy_process_group)
        if not dist.is_initialized():
            return cls(device)
        if device.type == "cuda":
            torch.cuda.set_device(device.index or 0)
        distributed = cls(device, dist.get_rank(), dist.get_world_size())
        console.quiet |= not distributed.is_leader
        return distributed

    @property
    def is_leader(self) -> bool:
        """Only the leader writes files."""
        return self.rank == 0

    def shard(self, events: np.ndarray) -> tuple[np.ndarray, float]:
        """This process's indices in a batch whose examples have so many events, and its fraction.

        They are dealt out longest first, to and fro. Too few to go round, all go to everyone.
        """
        if len(events) < self.size:
            return np.arange(len(events)), 1 / self.size
        turn = np.arange(len(events)) % (2 * self.size)
        is_own = np.minimum(turn, 2 * self.size - 1 - turn) == self.rank
        indices = np.sort(np.argsort(-events, kind="stable")[is_own])
        return indices, len(indices) / len(events)

    def all_reduce(self, *numbers: float) -> list[float]:
        """Each one's sum over the processes, which wait for each other here."""
        if self.size == 1:
            return list(numbers)
        sums = torch.tensor(numbers, dtype=torch.float64, device=self.device)
        dist.all_reduce(sums)
        return sums.tolist()

    def follow_leader(self, module: nn.Module) -> None:
        for tensor in module.state_dict().values() if self.size > 1 else ():
            leaders = tensor.contiguous()
            dist.broadcast(leaders, 0)
            tensor.copy_(leaders)

    def add_gradients(self, module: nn.Module) -> None:
        """Gives each process the sum of them all. A table's stays sparse, and a weight that none
        of them used stays without one, so that Adam treats both as it would in one process."""
        if self.size == 1:
            return
        weights = list(module.parameters())
        has_grad = [(w.grad is not None, w.grad is not None and w.grad.is_sparse) for w in weights]
        used, sparse = np.reshape(self.all_reduce(*np.ravel(has_grad).astype(float)), (-1, 2)).T
        for table in (w for w, count in zip(weights, sparse, strict=True) if count):
            table.grad = _sparse_sum(table)
        if dense := [w for w, count in zip(weights, used * (sparse == 0), strict=True) if count]:
            grads = (torch.zeros_like(w) if w.grad is None else w.grad for w in dense)
            flat = torch.cat([grad.flatten() for grad in grads])
            dist.all_reduce(flat)
            for w, grad in zip(dense, flat.split([w.numel() for w in dense]), strict=True):
                w.grad = grad.view_as(w)


def _sparse_sum(table: Tensor) -> Tensor:
    own = table.detach()[:0].to_sparse(1) if table.grad is None else table.grad.coalesce()
    rows, values = torch.cat(exchange(own.indices()), dim=1), torch.cat(exchange(own.values()))
    return torch.sparse_coo_tensor(rows, values, table.shape, check_invariants=False)

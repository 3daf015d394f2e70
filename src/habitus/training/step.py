"""One step of training: a batch, its losses, and the update that follows from them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from habitus.history.batch import Batch
from habitus.history.sampler import BatchPlan, Sampler
from habitus.methods.base import Method
from habitus.nn.distributed import batch_fraction
from habitus.training.devices import seed_draws, uses_bfloat16
from habitus.training.distributed import DistributedContext
from habitus.training.optimizer import RowSparseAdam


class LoadedBatch(NamedTuple):
    plan: BatchPlan
    batch: Batch  # this process's shard of it, on the device
    fraction: float  # of the plan's examples
    seed: int


class TrainingStep:
    def __init__(
        self, method: Method, sampler: Sampler, precision: str, distributed: DistributedContext
    ) -> None:
        self.device, self._sampler, self._distributed = distributed.device, sampler, distributed
        self._method = method.to(self.device)
        distributed.follow_leader(method)
        self.bfloat16 = uses_bfloat16(self.device, precision)
        self.optimizer = RowSparseAdam(method, method.rate_factor, method.update_fractions)

    def load(self, plan: BatchPlan, rng: np.random.Generator) -> LoadedBatch:
        """Safe to call from several threads."""
        indices, fraction = self._distributed.shard(self._sampler.history[plan.users].lengths)
        seed = int(rng.integers(2**63))
        batch = self._sampler.batch(
            plan._replace(users=plan.users[indices]), self._method.view, rng
        )
        return LoadedBatch(plan, batch.to(self.device), fraction, seed)

    @torch.no_grad()
    def evaluate(self, loaded: LoadedBatch) -> dict[str, Tensor]:
        """This process's part of each loss, as in validation."""
        return self._losses(loaded, training=False)

    def train(self, loaded: LoadedBatch, number: int, learning_rate: float) -> Tensor:
        """Returns this process's part of the loss."""
        loss = torch.stack(list(self._losses(loaded, training=True).values())).sum()
        if loss.requires_grad:  # not if no example had a label
            loss.backward()
        self._distributed.add_gradients(self._method)
        self.optimizer.step(number, learning_rate)
        return loss.detach()

    def _losses(self, loaded: LoadedBatch, training: bool) -> dict[str, Tensor]:
        seed_draws(loaded.seed, self.device)
        precision = torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)
        with precision, batch_fraction(loaded.fraction):
            losses = self._method.train(training).losses(loaded.batch)
        return {name: loss * loaded.fraction for name, loss in losses.items()}

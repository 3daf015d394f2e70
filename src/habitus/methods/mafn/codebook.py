"""A codebook that follows its inputs by moving averages, since no gradient reaches it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.nn.distributed import all_gather, all_gather_list

DECAY, K_MEANS_ROUNDS = 0.99, 10
# An entry that none of this many recent batches has used is moved to where the inputs are.
IDLE_STEPS = 10


class Codebook(nn.Module):
    usage: Tensor  # the moving average of each entry's inputs in a step
    idle: Tensor  # steps since each was last used

    def __init__(self, size: int, dim: int) -> None:
        super().__init__()
        self.entries = nn.Parameter(torch.zeros(size, dim), requires_grad=False)  # till fine-tuned
        self.register_buffer("usage", torch.zeros(size))
        self.register_buffer("idle", torch.zeros(size, dtype=torch.int64))

    @property
    def in_use(self) -> int:
        """The entries that have had at least a tenth of an even share of recent inputs."""
        return int((self.usage > 0.1 * self.usage.mean()).sum())

    def forward(self, x: Tensor) -> Tensor:
        """The nearest entry to each of [N, d]. All are zero before the first update."""
        return self.entries[self._nearest(x.detach().float())]

    @torch.no_grad()
    def update(self, x: Tensor) -> None:
        with torch.autocast(x.device.type, enabled=False):
            x = all_gather(x.float())  # every process makes the same update
            if not self.usage.any():
                self.entries.copy_(self._draw(x))
                for _ in range(K_MEANS_ROUNDS):
                    self._move(x, decay=0)
            self._move(x, DECAY)
            is_idle = self.idle >= IDLE_STEPS
            self.entries[is_idle] = self._draw(x)[is_idle]
            self.usage[is_idle], self.idle[is_idle] = 0, 0

    def _nearest(self, x: Tensor) -> Tensor:
        # Not by a matrix product, whose rounding would depend on the batch.
        return (x[:, None] - self.entries).square().sum(2).argmin(1)

    def _move(self, x: Tensor, decay: float) -> None:
        members = F.one_hot(self._nearest(x), len(self.entries)).float()
        counts = members.sum(0)
        self.usage.lerp_(counts, 1 - decay)
        pull = members.T @ x - counts[:, None] * self.entries
        self.entries.add_((1 - decay) * pull / self.usage.clamp(min=1e-9)[:, None])
        self.idle.copy_((self.idle + 1) * (counts == 0))

    def _draw(self, x: Tensor) -> Tensor:
        indices = torch.arange(len(self.entries), device=x.device) % len(x)
        return x[all_gather_list(torch.randperm(len(x), device=x.device)[indices])[0]]

"""Run by torchrun: trains each method as a team, and saves every process's weights."""

import sys
from pathlib import Path

import torch
from torch import distributed as dist

import habitus

weights = {
    method["name"]: habitus.pretrain(
        sys.argv[1], method["name"], dim=8, epochs=2, cuts=1, batch_size=53
    ).method.named_parameters()
    for method in habitus.list_methods()
}
torch.save(
    {name: dict(own) for name, own in weights.items()}, Path(sys.argv[2], f"{dist.get_rank()}.pt")
)

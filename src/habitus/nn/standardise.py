"""A fixed shift and scale, so that what sets users apart is not drowned by what they share."""

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean, self.std = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))

    def fit(self, sample: Tensor) -> None:
        """A dimension that hardly varies in the sample is not blown up."""
        std = sample.std(0, correction=0)
        self.mean.copy_(sample.mean(0))
        self.std.copy_(std + 0.25 * std.mean() + 1e-6)

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.std

"""A softmax over many classes, estimated from a sample of them.

Class c is in the sample with a known probability π_c. Lowering its logit by log π_c (the logQ
correction) makes the softmax's denominator an unbiased estimate. A row's own classes, its
positives, always count, and so are taken out of the sample for that row.
"""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

MASKED = -1e4  # a logit with no weight; unlike -inf, a row of them has a gradient


class Sample(NamedTuple):
    classes: Tensor  # [M], sorted
    probability: Tensor  # [M]: π

    def mask_positives(self, logits: Tensor, rows: Tensor, classes: Tensor) -> Tensor:
        """Sets, in place, the sample's logits [B, M] to `MASKED` for these rows and classes."""
        if width := len(self.classes):
            columns = torch.searchsorted(self.classes, classes).clamp(max=width - 1)
            limits = torch.where(self.classes[columns] == classes, MASKED, math.inf)
            with torch.no_grad():  # their gradient is zero anyway, and need not be copied to say so
                logits.view(-1).scatter_reduce_(0, rows * width + columns, limits, "amin")
        return logits


class NegativeSampler(nn.Module):
    """Draws up to about `negatives` classes, each on its own. With few classes, it takes all."""

    probability: Tensor

    def __init__(self, events: Tensor, negatives: int | Literal["all"]) -> None:
        super().__init__()
        probability, self.is_exact = torch.ones_like(events), True
        if negatives != "all" and len(events) > 2 * negatives:
            weight = events**0.75  # favours common classes, less so than the log does
            probability, self.is_exact = (negatives * weight / weight.sum()).clamp(max=1), False
        self.register_buffer("probability", probability, persistent=False)

    def forward(self) -> Sample:
        classes = (torch.rand_like(self.probability) < self.probability).nonzero()[:, 0]
        return Sample(classes, self.probability[classes])


def sampled_log_softmax(positives: Tensor, rows: Tensor, negatives: Tensor) -> Tensor:
    """[P]: the log-probabilities of positives with these logits [P], in these `rows` [P].

    `negatives` [B, M] are the sample's logits, corrected and with the positives masked.
    """
    log_negatives = negatives.logsumexp(1).clamp(min=MASKED)
    top = log_negatives.detach().scatter_reduce(0, rows, positives.detach(), "amax")
    mass = (log_negatives - top).exp().index_add(0, rows, (positives - top[rows]).exp())
    return positives - (top + mass.log()).index_select(0, rows)

"""A cross-entropy over each source's own names."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.vocabulary import Usage
from habitus.nn.distributed import global_mean


class SourceSoftmax(nn.Module):
    """An output layer `W q + b` for each source, over the names that occur in that source.

    A source with more than twice `negatives` names is scored on that many draws and on the batch's
    own targets. Each wrong class's logit is lowered by the log of its chance of being among them
    (the logQ correction), which makes the softmax's denominator an unbiased estimate.
    """

    keys: Tensor
    frequency: Tensor

    def __init__(self, usage: Usage, sources: int, initial: Tensor, negatives: int | None) -> None:
        """`initial` is [names, d]: the weights that each name starts with, in every source."""
        super().__init__()
        self.negatives = negatives
        self.bounds = np.searchsorted(usage.sources, np.arange(sources + 1)).tolist()
        events = usage.events + 0.5  # a name that only held-out users have is counted 0 times
        frequency = events / np.bincount(usage.sources, events)[usage.sources]
        self.register_buffer("keys", torch.tensor(usage.keys), False)
        self.register_buffer("frequency", torch.tensor(frequency, dtype=torch.float32), False)
        # A class's row is its weights and then its bias, which starts as its log frequency.
        rows = torch.column_stack([initial[usage.codes - 1], self.frequency.log()])
        self.table = nn.Embedding.from_pretrained(rows, freeze=False, sparse=True)

    def carry_over(self, old: "SourceSoftmax") -> None:
        self.table.weight[torch.searchsorted(self.keys, old.keys)] = old.table.weight

    def forward(self, contexts: Tensor, codes: Tensor) -> Tensor:
        """From [B, S, d] and target codes [B, S], 0 for none: the sum of the sources' means."""
        totals = [contexts.new_zeros((), dtype=torch.float32)] * codes.shape[1]
        for source, (context, code) in enumerate(zip(contexts.unbind(1), codes.T, strict=True)):
            valid = code.nonzero()[:, 0]
            if len(valid):
                classes = torch.searchsorted(self.keys, source << 32 | code[valid])
                totals[source] = len(valid) * self._cross_entropy(source, context[valid], classes)
        return global_mean(torch.stack(totals), codes.count_nonzero(dim=0)).sum()

    def _cross_entropy(self, source: int, contexts: Tensor, classes: Tensor) -> Tensor:
        first, stop = self.bounds[source : source + 2]
        if self.negatives is None or stop - first <= 2 * self.negatives:
            rows = self.table(torch.arange(first, stop, device=classes.device))
            return F.cross_entropy(F.linear(contexts, rows[:, :-1], rows[:, -1]), classes - first)

        # Draws favour common names, less so than the log does.
        proposal = self.frequency[first:stop].double() ** 0.75
        proposal /= proposal.sum()
        draws = torch.rand(self.negatives, dtype=torch.float64, device=classes.device)
        drawn = first + torch.searchsorted(proposal.cumsum(0)[:-1], draws)
        candidates, indices = torch.cat([classes, drawn]).unique(return_inverse=True)
        targets = indices[: len(classes)]
        log_missed = self.negatives * torch.log1p(-proposal[candidates - first])
        log_missed += (len(classes) - 1) * torch.log1p(-self.frequency[candidates])
        log_chance = torch.log(-torch.expm1(log_missed)).float()

        rows = self.table(candidates)
        logits = F.linear(contexts, rows[:, :-1], rows[:, -1] - log_chance).float()
        # An example's own target is there for certain, so it needs no correction.
        logits.scatter_add_(1, targets[:, None], log_chance[targets, None])
        return F.cross_entropy(logits, targets)

"""A cross-entropy over each source's own names."""

from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.vocabulary import Usage
from habitus.nn.losses.sampled_softmax import NegativeSampler, sampled_log_softmax


class SourceSoftmax(nn.Module):
    """An output layer `W q + b` for each source, over the names that occur in that source.

    A source with more than twice `negatives` names has a sampled softmax.
    """

    keys: Tensor
    frequency: Tensor

    def __init__(
        self, usage: Usage, sources: int, initial: Tensor, negatives: int | Literal["all"]
    ) -> None:
        """`initial` is [names, d]: the weights that each name starts with, in every source."""
        super().__init__()
        self.bounds = np.searchsorted(usage.sources, np.arange(sources + 1)).tolist()
        events = usage.events + 0.5  # a name that only held-out users have is counted 0 times
        frequency = events / np.bincount(usage.sources, events)[usage.sources]
        self.register_buffer("keys", torch.tensor(usage.keys), False)
        self.register_buffer("frequency", torch.tensor(frequency, dtype=torch.float32), False)
        self.samplers = nn.ModuleList(
            NegativeSampler(self.frequency[first:stop], negatives)
            for first, stop in pairwise(self.bounds)
        )
        # A class's row is its weights and then its bias, which starts as its log frequency.
        rows = torch.column_stack([initial[usage.codes - 1], self.frequency.log()])
        self.table = nn.Embedding.from_pretrained(rows, freeze=False, sparse=True)

    def carry_over(self, old: "SourceSoftmax") -> None:
        self.table.weight[torch.searchsorted(self.keys, old.keys)] = old.table.weight

    def start_from(self, initial: Tensor) -> None:
        self.table.weight.detach()[:, :-1] = initial[(self.keys & 0xFFFF_FFFF) - 1]

    def forward(self, contexts: Tensor, codes: Tensor) -> Tensor:
        """[B, S]: log-probabilities of the target codes [B, S], from [B, S, d]; 0 for code 0."""
        found = contexts.new_zeros(codes.shape, dtype=torch.float32)
        for source, (context, code) in enumerate(zip(contexts.unbind(1), codes.T, strict=True)):
            valid = code.nonzero()[:, 0]
            if len(valid):
                classes = torch.searchsorted(self.keys, source << 32 | code[valid])
                found[valid, source] = self._log_softmax(source, context[valid], classes)
        return found

    def _log_softmax(self, source: int, contexts: Tensor, classes: Tensor) -> Tensor:
        first, stop = self.bounds[source : source + 2]
        if self.samplers[source].is_exact:
            rows = self.table(torch.arange(first, stop, device=classes.device))
            logits = F.linear(contexts, rows[:, :-1], rows[:, -1])
            return -F.cross_entropy(logits, classes - first, reduction="none").float()
        sample, examples = (
            self.samplers[source](),
            torch.arange(len(classes), device=classes.device),
        )
        rows = self.table(torch.cat([classes, first + sample.classes]))
        own, drawn = rows.split([len(classes), len(sample.classes)])
        positives = ((contexts * own[:, :-1]).sum(1) + own[:, -1]).float()
        negatives = F.linear(
            contexts, drawn[:, :-1], drawn[:, -1] - sample.probability.log()
        ).float()
        negatives = sample.mask_positives(negatives, examples, classes - first)
        return sampled_log_softmax(positives, examples, negatives)

"""Losses that score every item by its shared embedding, estimated from a sample of the items."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.vocabulary import Vocabulary
from habitus.nn.distributed import global_mean
from habitus.nn.embeddings import CodeEmbedding, look_up
from habitus.nn.losses.sampled_softmax import MASKED, NegativeSampler, sampled_log_softmax


def positive_weight_for(vocabulary: Vocabulary) -> float:
    """MAFN's code weighs positives 300 among 10,404 apps; fewer items need less."""
    return min(max(vocabulary.size("item") / 35, 1.0), 300.0)


class ItemCounts(NamedTuple):
    """A sparse matrix: how often each of some rows has each item."""

    rows: Tensor
    items: Tensor
    counts: Tensor

    @classmethod
    def of(cls, rows: Tensor, items: Tensor) -> "ItemCounts":
        """Missing and unseen items are left out."""
        pairs, counts = (rows * 2**32 + items)[items > 0].unique(return_counts=True)
        return cls(pairs // 2**32, pairs % 2**32, counts.float())


class ItemScorer(nn.Module):
    """Scores item a as `context · E[a] + bias[a]`, for each row's own items and a shared sample.

    With `negatives="all"`, or few items, the sample is every item and the losses are exact.
    """

    def __init__(self, vocabulary: Vocabulary, negatives: int | Literal["all"], bias: bool) -> None:
        super().__init__()
        events = torch.tensor(np.append(0, vocabulary.events("item")) + 0.5, dtype=torch.float32)
        frequency = events / events[1:].sum().clamp(min=1)
        self.sampler = NegativeSampler(events[1:], negatives)
        log_frequency = frequency.log()[:, None]
        self.bias = (
            nn.Embedding.from_pretrained(log_frequency, False, sparse=True) if bias else None
        )

    def cross_entropy(
        self,
        embedding: CodeEmbedding,
        contexts: Tensor,
        own: ItemCounts,
        mixed: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None,
    ) -> Tensor:
        """KL(p ‖ softmax), where p is a row's fraction of counts; a mean over the rows with any.

        `mixed` may change the log-probabilities, given their rows and items.
        """
        totals = own.counts.new_zeros(len(contexts)).index_add(0, own.rows, own.counts)
        p = own.counts / totals[own.rows]
        logits, others, _ = self._logits(embedding, contexts, own, correct=True)
        log_softmax = sampled_log_softmax(logits, own.rows, others)
        if mixed:
            log_softmax = mixed(own.rows, own.items, log_softmax)
        return global_mean((p * (p.log() - log_softmax)).sum(), totals.count_nonzero())

    def item_cross_entropy(
        self, embedding: CodeEmbedding, contexts: Tensor, items: Tensor
    ) -> Tensor:
        """The cross-entropy of one item for each row."""
        own = ItemCounts.of(torch.arange(len(items), device=items.device), items)
        return self.cross_entropy(embedding, contexts, own)

    def squared_error(
        self, embedding: CodeEmbedding, contexts: Tensor, own: ItemCounts, other_weight: float
    ) -> Tensor:
        """Against 1 for a row's own items and 0 for all others; divided by the count of own."""
        logits, others, probability = self._logits(embedding, contexts, own, correct=False)
        missed = (others.square() * (others != MASKED) / probability).sum()
        return global_mean((1 - logits).square().sum() + other_weight * missed, len(logits))

    def binary_cross_entropy(
        self, embedding: CodeEmbedding, contexts: Tensor, own: ItemCounts, positive_weight: float
    ) -> Tensor:
        """A mean over all rows and items, where a row's own items are the positives."""
        logits, others, probability = self._logits(embedding, contexts, own, correct=False)
        total = (
            positive_weight * F.softplus(-logits).sum() + (F.softplus(others) / probability).sum()
        )
        return total / (len(contexts) * max(1, len(self.sampler.probability)))

    def _logits(
        self, embedding: CodeEmbedding, contexts: Tensor, own: ItemCounts, correct: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Those of the own items; [rows, sample] of the others; and the sample's probabilities."""
        sample = self.sampler()
        items, probability = torch.cat([own.items, 1 + sample.classes]), sample.probability
        bias = (
            look_up(self.bias, items[:, None])[:, 0]
            if self.bias
            else probability.new_zeros(len(items))
        )
        sizes = [len(own.items), len(probability)]
        own_vectors, vectors = embedding(item=items).split(sizes)
        own_bias, bias = bias.split(sizes)
        logits = (contexts.index_select(0, own.rows) * own_vectors).sum(1) + own_bias
        others = F.linear(contexts, vectors, bias - probability.log() if correct else bias).float()
        return logits.float(), sample.mask_positives(others, own.rows, own.items - 1), probability

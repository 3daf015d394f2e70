"""MBSSL: a graph of users and items for each behaviour, with contrast between and within them.

Users have no embeddings of their own, so that one who was never seen gets a vector. Of the four
layers, a user then has two: the mean of their items, and that of their items' neighbours.
Shapes: B users, K behaviours, N edges, d = `dim`.
"""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.batch import Batch
from habitus.history.event_index import EventIndex
from habitus.history.sampler import Sampler
from habitus.history.vocabulary import Vocabulary, check_names
from habitus.history.window import HistoryWindow
from habitus.methods.base import Negatives
from habitus.methods.baselines.bags import BagEmbedding, distinct_items
from habitus.methods.baselines.base import Baseline, SequenceConfig
from habitus.methods.baselines.item_graph import NEIGHBOURS, ItemGraph
from habitus.nn.embeddings import look_up
from habitus.nn.losses.contrastive import contrast
from habitus.nn.losses.items import ItemCounts, ItemScorer
from habitus.nn.ragged import pad_rows, segment_sum

BLEND, SWING_ITEMS, SPARED_FRACTION, GRAPH_USERS = 0.7, 32, 0.05, 64


class MBSSLConfig(SequenceConfig):
    behaviours: Literal["merged", "source", "action"] = "source"
    batch_size: PositiveInt = 64
    table_rate: PositiveFloat = 0.25
    target: str | None = None  # behaviour; by default the commonest
    unobserved_weight: PositiveFloat = 0.1
    contrast_weight: PositiveFloat = 0.1
    temperature: PositiveFloat = 0.2
    negatives: Negatives = 1024

    def fitted(self, history: HistoryWindow, vocabulary: Vocabulary) -> Self:
        config = super().fitted(history, vocabulary)
        behaviours = config.behaviour_names(vocabulary)
        index = vocabulary.events("source").argmax() if self.behaviours == "source" else 0
        target = behaviours[index] if self.target is None else self.target
        check_names("target", [target], "behaviour", behaviours)
        return config.model_copy(update={"target": target})


class Balanced(torch.autograd.Function):
    """Two copies of x, for the main task and the auxiliary ones. An auxiliary gradient that is the
    larger loses what conflicts with the main one, and is shrunk towards its length."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.clone(), x.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        main, auxiliary = grads
        length = main.norm().clamp(min=1e-12)
        agreeing = auxiliary - (auxiliary * main).sum().clamp(max=0) / length**2 * main
        shrunk = agreeing * (BLEND * length / agreeing.norm().clamp(min=1e-12) + 1 - BLEND)
        return main + torch.where(auxiliary.norm() > length, shrunk, auxiliary)


def swing(bag: Batch) -> Tensor:
    """[B, B]: for each pair of users, the sum over the pairs of items that both have of
    1 / (1 + the batch's users who have both items). It reads the first user's newest items."""
    bag = bag.where(bag.codes["item"] > 0)
    items, column = bag.codes["item"].unique(return_inverse=True)
    has = bag.ages.new_zeros(len(items) + 1, len(bag))
    has[column, bag.segment_ids] = 1
    lengths = bag.offsets.diff().clamp(max=SWING_ITEMS)
    rows, valid_mask = pad_rows(bag.offsets[1:] - lengths, lengths)
    shared = has[F.pad(column, (0, 1))[rows].masked_fill(~valid_mask, len(items))]  # [B, items, B]
    weights = (1 + shared @ shared.transpose(1, 2)).reciprocal()
    weights.diagonal(dim1=1, dim2=2).zero_()
    return (shared * (weights @ shared)).sum(1).fill_diagonal_(0)


class MBSSL(Baseline):
    name = "mbssl"
    description = "A graph network over each behaviour's items, with contrast between behaviours."
    config_type = MBSSLConfig

    config: MBSSLConfig

    def __init__(self, config: MBSSLConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.view, self.width = config.view(vocabulary), config.dim
        behaviours, dim = config.behaviour_names(vocabulary), config.dim
        self.target = behaviours.index(str(config.target))
        self.embedding = BagEmbedding(config, vocabulary)
        self.graph = ItemGraph(vocabulary.size("item"), len(behaviours))
        # One for each of the two layers, and one for the score.
        self.relations = nn.Parameter(torch.ones(3, len(behaviours), dim))
        self.attention = nn.Sequential(
            nn.Linear(dim, dim), nn.Tanh(), nn.Linear(dim, len(behaviours))
        )
        self.scorer = ItemScorer(vocabulary, config.negatives, bias=False)
        self.add_shared_parts(len(behaviours))

    def prepare(self, sampler: Sampler, event_index: EventIndex) -> None:
        history = sampler.history[np.random.default_rng(0).permutation(len(sampler.history))]
        view = replace(self.view, length=min(self.config.length, 2 * SWING_ITEMS))  # type: ignore[type-var]
        firsts = range(0, len(history), GRAPH_USERS)
        parts = (history[first : first + GRAPH_USERS] for first in firsts)
        self.graph.fit(distinct_items(view.inputs(event_index, part))[0] for part in parts)
        super().prepare(sampler, event_index)

    def messages(self, bag: Batch) -> Tensor:
        """[N, 2, d]: what each edge carries to its user, in the first layer and the third."""
        index = bag.codes["item"], bag.segment_ids % bag.sequences
        near = self.embedding.of_events(bag)
        rows = self.embedding.rows({"item": self.graph.neighbours[index].long().flatten()})
        far = look_up(self.embedding.table, rows.view(-1, NEIGHBOURS), self.graph.strengths[index])
        return torch.stack([near, far], dim=1)

    def users(self, bag: Batch, messages: Tensor, weights: Tensor) -> Tensor:
        """[B, K, d]: the mean of the layers, in each of which behaviours attend to each other."""
        weighted = messages * weights[:, None, None]
        sums = segment_sum(bag.segment_ids, bag.size * bag.sequences, weighted)
        layers = sums.unflatten(0, (-1, bag.sequences)).transpose(1, 2) * self.relations[:2]
        return (layers + self.attention(layers).softmax(2).transpose(2, 3) @ layers).mean(1)

    def pooled(self, batch: Batch) -> Tensor:
        bag, weights = distinct_items(batch)
        return self.users(bag, self.messages(bag), weights).mean(1)

    def own_losses(self, batch: Batch) -> dict[str, Tensor]:
        (bag, weights), config = distinct_items(batch), self.config
        main, auxiliary = Balanced.apply(self.messages(bag))
        contexts = (self.users(bag, main, weights) * self.relations[2]).flatten(0, 1)
        own = ItemCounts.of(bag.segment_ids, bag.codes["item"])
        pairs = self.scorer.squared_error(self.embedding, contexts, own, config.unobserved_weight)

        is_active = bag.offsets.diff().view(-1, bag.sequences) > 0
        u, similarity = self.users(bag, auxiliary, weights), swing(bag.sequence(self.target))
        spared = similarity > similarity.float().quantile(1 - SPARED_FRACTION, dim=1, keepdim=True)
        between = pairs.new_zeros(())
        for behaviour in sorted(set(range(bag.sequences)) - {self.target}):
            both = is_active[:, behaviour] & is_active[:, self.target]
            sides = u[both, self.target], u[both, behaviour]
            between = between + contrast(*sides, config.temperature, spared[both][:, both])
        one, other = (
            self.users(bag, auxiliary, F.dropout(weights))[is_active[:, self.target], self.target]
            for _ in range(2)
        )
        within = contrast(one, other, config.temperature)
        return {
            "pairs": pairs,
            "between": config.contrast_weight * between,
            "within": config.contrast_weight * within,
        }

"""Turns a ragged batch into one vector for each event."""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.batch import Batch, segment_ids_of
from habitus.nn.tokens import AGES, age_code
from habitus.nn.topic_path import TopicPath
from habitus.nn.transfer import carry_rows
from habitus.schema import is_further


def look_up(table: nn.Embedding, rows: Tensor, weights: Tensor | None = None) -> Tensor:
    """[N, d] from [N, F]: the sum of each F rows of a sparse table, perhaps weighted."""
    if torch.compiler.is_exporting():  # where embedding_bag becomes a loop
        return (table(rows) if weights is None else table(rows) * weights[..., None]).sum(1)
    if not torch.is_grad_enabled():
        return F.embedding_bag(rows, table.weight, mode="sum", per_sample_weights=weights)
    used, indices = rows_in_use(table, rows)
    if weights is None and rows.device.type == "cpu":
        return _SumOfRows.apply(table(used), indices)
    return F.embedding_bag(indices, table(used), mode="sum", per_sample_weights=weights)


class _SumOfRows(torch.autograd.Function):
    """`embedding_bag`, whose own gradient on a CPU takes ten times as long as this product."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor) -> Tensor:
        ctx.rows, ctx.count = rows.numpy(), len(table)
        return F.embedding_bag(rows, table, mode="sum")

    @staticmethod
    def backward(ctx: Any, *grad_sums: Tensor) -> tuple[Tensor, None]:
        (sums, fields), grad = ctx.rows.shape, grad_sums[0].numpy()
        marks = np.ones(sums * fields, grad.dtype), ctx.rows.ravel(), fields * np.arange(sums + 1)
        return torch.from_numpy(sparse.csc_array(marks, (ctx.count, sums)) @ grad), None


def rows_in_use(table: nn.Embedding, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct `rows`, sorted, and the index of each among them.

    Looking each up once gives a sparse gradient with no repeats to merge.
    """
    used = torch.zeros(table.num_embeddings, dtype=torch.bool, device=rows.device)
    used[rows] = True
    return used.nonzero()[:, 0], (used.cumsum(0) - 1)[rows]


class CodeEmbedding(nn.Module):
    """Sums the embeddings of several fields' codes. Code 0, missing or unseen, adds nothing."""

    def __init__(self, sizes: Mapping[str, int], dim: int, std: float) -> None:
        super().__init__()
        self.sizes, self.std = sizes, std
        # One table for everything: a row of zeros, then each field's rows.
        self.starts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        self.table = nn.Embedding(1 + sum(sizes.values()), dim, padding_idx=0, sparse=True)
        with torch.no_grad():
            self.table.weight.mul_(std)
        # Together, the further columns start as strong as one field, and do not drown the item.
        further = list(filter(is_further, sizes))
        for field in further:
            self.of_field(field).mul_(len(further) ** -0.5)

    def of_field(self, field: str) -> Tensor:
        """A view of a field's weights, in the order of its codes, from 1."""
        return self.table.weight.detach()[self.starts[field] + 1 :][: self.sizes[field]]

    def carry_over(self, old: "CodeEmbedding") -> None:
        for field in self.sizes.keys() & old.sizes.keys():
            carry_rows(self.of_field(field), old.of_field(field))

    def topic_path(self, is_topic: Tensor) -> TopicPath:
        """Only items and categories will be in the topics, and an item will start with no more."""
        self.table.weight[:, is_topic] = 0
        if "item" in self.sizes:
            self.of_field("item").zero_()
        yield self.table.weight, is_topic

    def start_smooth(self, weights: Tensor) -> None:
        """Sets [K, n, d] weights to slow waves in the log of the index along n.

        Their mean then tells how far a history reaches, where random ones would average out.
        """
        copies, length, dim = weights.shape
        index = torch.arange(1, length + 1).log1p()[:, None] / math.log1p(length)
        frequency, phase = 2 * math.pi * torch.rand(2, copies, 1, dim)
        weights.copy_(self.std * torch.cos(frequency * index + phase))

    def forward(self, **codes: Tensor) -> Tensor:
        """[N, d], from [N] codes of any of the fields."""
        return look_up(self.table, self.rows(codes))

    def rows(self, codes: Mapping[str, Tensor]) -> Tensor:
        """[N, F]: the table's row for each code."""
        rows = [(code + self.starts[field]) * (code > 0) for field, code in codes.items()]
        return torch.stack(rows, dim=1)


class EventEmbedding(nn.Module):
    """The sum of an event's field embeddings and of its sequence's embedding of its position.

    Positions count from 1 at the newest event. Each sequence also starts with a learned token, its
    position 0, so that none is empty.
    """

    def __init__(
        self, sizes: Mapping[str, int], sequences: int, length: int, dim: int, ages: bool = False
    ) -> None:
        super().__init__()
        self.field_names, self.positions = list(sizes), length + 1
        sizes = {**sizes, "position": sequences * self.positions} | ({"age": AGES} if ages else {})
        self.fields = CodeEmbedding(sizes, dim, std=0.3)
        if ages:
            self.fields.start_smooth(self.fields.of_field("age")[None])
        self.fields.start_smooth(self.fields.of_field("position").view(sequences, -1, dim)[:, 1:])

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the tokens [N + B * K, d] and their offsets [B * K + 1]."""
        offsets, events = make_room_at_starts(batch.offsets, batch.ages.shape[0])
        sequence = segment_ids_of(offsets, events.shape[0] + offsets.shape[0] - 1)

        def scatter(column: Tensor) -> Tensor:
            return torch.zeros_like(sequence).scatter_(0, events, column)

        position = 1 + sequence % batch.sequences * self.positions + scatter(batch.positions)
        codes = {field: batch.codes[field] for field in self.field_names}
        if "age" in self.fields.sizes:
            codes["age"] = age_code(batch.ages)
        codes = {field: scatter(column) for field, column in codes.items()}
        return self.fields(position=position, **codes), offsets


def make_room_at_starts(offsets: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The offsets once each sequence has one more token at its start, and the others' indices."""
    indices = torch.arange(rows, device=offsets.device) + segment_ids_of(offsets, rows) + 1
    return offsets + torch.arange(offsets.shape[0], device=offsets.device), indices

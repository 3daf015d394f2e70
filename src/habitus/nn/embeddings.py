"""Turns a ragged batch into one vector for each event."""

import math
from collections.abc import Mapping
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.batch import Batch

INITIAL_STD = 0.3


class EventEmbedding(nn.Module):
    """The sum of an event's label embeddings and of its sequence's embedding of its position.

    Positions count from 1 at the newest event. Each sequence also starts with a learned token, its
    position 0, so that none is empty. A missing or unseen name (code 0) adds nothing.
    """

    def __init__(self, sizes: Mapping[str, int], sequences: int, length: int, dim: int) -> None:
        super().__init__()
        self.sizes, self.positions = sizes, length + 1
        # One table for everything: a row of zeros, each label's names, then the positions.
        starts = list(accumulate(sizes.values(), initial=0))
        self.label_starts = dict(zip(sizes, starts, strict=False))
        self.position_start = starts[-1] + 1
        rows = self.position_start + sequences * self.positions
        self.table = nn.Embedding(rows, dim, padding_idx=0, sparse=True)
        with torch.no_grad():
            self.table.weight.mul_(INITIAL_STD)
            # Positions start as slow waves in log position. Their mean then tells a history's
            # length, where random ones would average out to noise.
            age = torch.arange(1, length + 1).log1p()[:, None] / math.log1p(length)
            frequency, phase = 2 * math.pi * torch.rand(2, sequences, 1, dim)
            positions = self.table.weight[self.position_start :].view(sequences, -1, dim)
            positions[:, 1:] = INITIAL_STD * torch.cos(frequency * age + phase)

    def of_label(self, label: str) -> Tensor:
        """The embedding of each of a label's names, in the order of their codes, from 1."""
        return self.table.weight[self.label_starts[label] + 1 :][: self.sizes[label]]

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the tokens [N + B * K, d] and their offsets [B * K + 1]."""
        lengths = batch.offsets.diff()
        offsets = batch.offsets + torch.arange(len(batch.offsets), device=lengths.device)
        sequence = torch.repeat_interleave(lengths + 1)
        token = torch.arange(len(sequence), device=lengths.device)
        is_event = token != offsets[sequence]
        position = (offsets[sequence + 1] - token) * is_event

        rows = token.new_zeros(1 + len(self.label_starts), len(token))
        rows[0] = self.position_start + sequence % batch.sequences * self.positions + position
        events = is_event.nonzero()[:, 0]
        for label_rows, (label, start) in zip(rows[1:], self.label_starts.items(), strict=True):
            codes = batch.codes[label]
            label_rows[events] = (codes + start) * (codes > 0)
        return self._sum_rows(rows.T.contiguous()), offsets

    def _sum_rows(self, rows: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return F.embedding_bag(rows, self.table.weight, mode="sum")
        # Each row in use is looked up once, so the sparse gradient has no repeats to merge.
        used = torch.zeros(self.table.num_embeddings, dtype=torch.bool, device=rows.device)
        used[rows] = True
        places = used.cumsum(0) - 1
        return F.embedding_bag(places[rows], self.table(used.nonzero()[:, 0]), mode="sum")

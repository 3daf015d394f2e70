"""Runs an encoder of padded sequences over ragged ones."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from habitus.history.batch import segment_ids_of
from habitus.nn.embeddings import make_room_at_starts
from habitus.nn.ragged import pad_rows

# A group's activations should stay in a CPU's cache; a GPU wants few, large launches.
GROUP_TOKENS = {"cpu": 4096, "cuda": 1 << 17}
MAX_PADDING = 0.2


class LengthBucketedEncoder(nn.Module, ABC):
    """Sequences of like length run together, so little is padding."""

    @abstractmethod
    def _encode(self, x: Tensor, valid_mask: Tensor, only_first: bool) -> Tensor:
        """[G, L, d], padded at the end, to [G, L, width]; with `only_first`, to [G, 1, width]."""

    def forward(
        self, firsts: Tensor, tokens: Tensor, offsets: Tensor, only_first: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Encodes B sequences, each of one of `firsts` [B, d] and its part of `tokens` [N, d].

        Returns their states in the same two shapes. With `only_first`, the last layer computes no
        others, and the second is empty.
        """
        if torch.compiler.is_exporting():
            return self._in_one_group(firsts, tokens, offsets, only_first)
        offsets, indices = make_room_at_starts(offsets, len(tokens))
        # Where each index of the joined sequences is found in `firsts` and then `tokens`.
        source = torch.cat([offsets[:-1], indices]).argsort()
        groups = _group_by_length(offsets.diff())
        padded = [pad_rows(offsets[group], offsets.diff()[group]) for group in groups]
        rows = [source[group_rows] for group_rows, _ in padded]
        # One gather and one scatter for all groups: each has a full-size gradient.
        inputs = torch.cat([firsts.to(tokens), tokens]).index_select(
            0, torch.cat([r.ravel() for r in rows])
        )

        states, wanted = [], []
        for x, group_rows, (_, valid_mask) in zip(
            inputs.split([r.numel() for r in rows]), rows, padded, strict=True
        ):
            x = self._encode(x.unflatten(0, valid_mask.shape), valid_mask, only_first)
            states.append(x.flatten(0, 1))
            wanted.append(group_rows.masked_fill(~valid_mask, len(source))[:, : x.shape[1]].ravel())
        count = len(firsts) if only_first else len(source)
        in_order = torch.cat(states).index_select(0, torch.cat(wanted).argsort()[:count])
        return in_order[: len(firsts)], in_order[len(firsts) :]

    def _in_one_group(
        self, firsts: Tensor, tokens: Tensor, offsets: Tensor, only_first: bool
    ) -> tuple[Tensor, Tensor]:
        """For a graph with no loops."""
        size, starts, segment_ids = (
            firsts.shape[0],
            offsets[:-1],
            segment_ids_of(offsets, tokens.shape[0]),
        )
        rows, valid_mask = pad_rows(starts + size - 1, offsets.diff() + 1, minimum=2)
        is_first = rows == rows[:, :1]
        rows = torch.where(is_first, torch.arange(size)[:, None], rows)
        x = self._encode(torch.cat([firsts, tokens])[rows], valid_mask, only_first)
        indices = torch.arange(tokens.shape[0]) - starts[segment_ids] + 1
        return x[:, 0], tokens[:0] if only_first else x[segment_ids, indices]


def _group_by_length(lengths: Tensor) -> tuple[Tensor, ...]:
    budget = GROUP_TOKENS[lengths.device.type]
    descending, order = lengths.sort(descending=True, stable=True)
    left, sizes = descending.cpu(), []
    while len(left):
        longest = int(left[0])
        alike = int((left >= (1 - MAX_PADDING) * longest - 8).sum())
        sizes.append(min(alike, max(1, budget // longest)))
        left = left[sizes[-1] :]
    return order.split(sizes)

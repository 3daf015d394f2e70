"""A post-norm Transformer encoder over ragged sequences."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from habitus.nn.bucketing import LengthBucketedEncoder
from habitus.nn.embeddings import make_room_at_starts
from habitus.nn.topic_path import TopicNorm, TopicPath, through


class Dropout(nn.Dropout):
    """On the CPU torch draws, and keeps as a float, a number for each element. This draws one for
    every four and keeps a byte."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        if x.device.type != "cpu":
            return super().forward(x)
        return (x * torch.from_numpy(self.keeps(*x.shape))).div_(1 - self.p)

    def keeps(self, *shape: int) -> np.ndarray:
        """1 for each element that passes, and 0 for the others."""
        size = math.prod(shape)
        bits = torch.empty(size // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.numpy().view(np.int16)[:size].reshape(shape)
        return (draws >= int((self.p - 0.5) * 2**16)).view(np.uint8)


class Layer(nn.Module):
    """As torch's `TransformerEncoderLayer` with GELU, and dropout on the two residuals only."""

    def __init__(self, dim: int, heads: int, dropout: float, conditioned: bool) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key_value = nn.Linear(dim, dim), nn.Linear(dim, 2 * dim)
        self.out = nn.Linear(dim, dim)
        self.feed_forward = nn.Sequential(
            nn.Linear(dim, 4 * dim), nn.GELU(), nn.Linear(4 * dim, dim)
        )
        self.norm1, self.norm2 = TopicNorm(dim, topic_gain=0.5), TopicNorm(dim)
        self.dropout = Dropout(dropout)
        # Only for the values: what is added to every key is lost in the softmax.
        self.from_first = nn.Linear(dim, dim, bias=False) if conditioned else None

    def topic_path(self, is_topic: Tensor) -> TopicPath:
        """Attention adds a mean of the topics, and nothing else adds to them."""
        for layer in (self.key_value, self.out):
            yield from through(layer, is_topic, gain=1)
        for silent in filter(None, (self.feed_forward[-1], self.from_first)):
            yield from through(cast(nn.Linear, silent), is_topic, gain=0)

    def forward(self, x: Tensor, sees: Tensor, only_first: bool) -> Tensor:
        """[G, L, d] to the same, or to [G, 1, d]. `sees` is [G, 1 or L, L]."""
        keys, values = self.key_value(x).chunk(2, dim=-1)
        if self.from_first:
            values = values + self.from_first(x[:, :1])
        if only_first:
            x, sees = x[:, :1], sees[:, :1]
        q, k, v = (
            t.unflatten(-1, (self.heads, -1)).transpose(1, 2) for t in (self.query(x), keys, values)
        )
        attended = F.scaled_dot_product_attention(q, k, v, attn_mask=sees[:, None])
        x = self.norm1(x + self.dropout(self.out(attended.transpose(1, 2).flatten(2))))
        if x.requires_grad:  # The wide activations are half the memory, and cheap to compute again.
            fed = checkpoint(self.feed_forward, x, use_reentrant=False, preserve_rng_state=False)
        else:
            fed = self.feed_forward(x)
        return self.norm2(x + self.dropout(fed))

    def fused(self, x: Tensor, offsets: Tensor, only_first: bool) -> Tensor:
        """[N, d] to the same, or to [B, d], on the CPU. A token sees all of its sequence."""
        # Imported here, so that a GPU does not wait for Numba.
        from habitus.nn.transformer_cpu import Sequences, run_layer

        own = x.index_select(0, offsets[:-1]) if only_first else x
        own_offsets = np.arange(len(offsets)) if only_first else offsets.numpy()
        drops = self.training and self.dropout.p > 0
        keeps = self.dropout.keeps(2, len(own), x.shape[1]) if drops else np.empty((2, 0, 0))
        sequences = Sequences(
            offsets.numpy(),
            own_offsets,
            self.heads,
            keeps,
            1 / (1 - self.dropout.p),
            self.norm1.topics,
        )
        others = self.key_value, self.out, self.norm1, self.feed_forward, self.norm2
        weights = [w * (x.shape[1] // self.heads) ** -0.5 for w in self.query.parameters()]
        return run_layer(sequences, x, own, weights + [w for m in others for w in m.parameters()])


class Transformer(LengthBucketedEncoder):
    """With `causal`, an event sees only itself and earlier events, while the first token sees all,
    as if it came last. With `conditioned`, keys and values are made from [token; first token].
    `key_dropout` is the fraction of events that training hides from each layer's attention."""

    def __init__(
        self,
        dim: int,
        heads: int,
        layers: int,
        dropout: float,
        causal: bool = False,
        conditioned: bool = False,
        key_dropout: float = 0,
    ) -> None:
        super().__init__()
        self.causal, self.key_dropout = causal, key_dropout
        self._has_kernel = not (causal or conditioned or key_dropout)
        self.norm, self.dropout = TopicNorm(dim, topic_gain=5), Dropout(dropout)
        self.layers = nn.ModuleList(Layer(dim, heads, dropout, conditioned) for _ in range(layers))

    @torch.no_grad()
    def start_as_mean(self) -> Self:
        """Makes attention pass on its inputs unchanged. From random weights, a masked event's
        state says nothing of the others, and training stalls for hundreds of steps."""
        for name, weights in self.named_parameters():
            if name.endswith(("out.weight", "key_value.weight")):
                nn.init.eye_(weights[-weights.shape[1] :])
        return self

    def forward(
        self, firsts: Tensor, tokens: Tensor, offsets: Tensor, only_first: bool = False
    ) -> tuple[Tensor, Tensor]:
        if not self._has_kernel or tokens.device.type != "cpu" or torch.compiler.is_exporting():
            return super().forward(firsts, tokens, offsets, only_first)
        offsets, events = make_room_at_starts(offsets, len(tokens))
        x = tokens.new_empty(int(offsets[-1]), tokens.shape[1])
        x = x.index_copy_(0, events, tokens).index_copy_(0, offsets[:-1], firsts.to(tokens))
        x = self.dropout(self.norm(x))
        for layer in self.layers:
            x = cast(Layer, layer).fused(x, offsets, only_first and layer is self.layers[-1])
        if only_first:
            return x, x[:0]
        return x.index_select(0, offsets[:-1]), x.index_select(0, events)

    def _encode(self, x: Tensor, valid_mask: Tensor, only_first: bool) -> Tensor:
        x, may_see = self.dropout(self.norm(x)), valid_mask[:, None]
        key = torch.arange(x.shape[1], device=x.device)
        if self.causal:
            may_see = may_see & ((key[:, None] == 0) | ((key > 0) & (key <= key[:, None])))
        for layer in self.layers:
            sees = may_see
            if self.key_dropout and self.training:
                is_kept = torch.rand(valid_mask.shape, device=x.device)[:, None] >= self.key_dropout
                sees = sees & (is_kept | (key == key[:, None] if self.causal else key == 0))
            x = layer(x, sees, only_first and layer is self.layers[-1])
        return x


@contextmanager
def dropping(encoder: nn.Module) -> Iterator[None]:
    """Keeps dropout on in validation too, for a loss that compares two passes of one input."""
    was_training = encoder.training
    encoder.train()
    try:
        yield
    finally:
        encoder.train(was_training)

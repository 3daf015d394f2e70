"""Multi-head attention followed by a mean over the queries, on ragged sequences.

Two identities remove most of the work. With X the tokens and A a head's attention matrix:

    Q Kᵀ = X (W_Q W_Kᵀ) Xᵀ                      so keys need no projection
    mean(A X W_V) W_O = (mean(A) X) W_V W_O     so values are projected once, after the mean
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.nn.ragged import pad_rows
from habitus.nn.topic_path import TopicPath

ACROSS, WITHIN = 0, 1


class PooledAttention(nn.Module):
    """Each of K sequences attends across to all the others, and within itself.

    Weights are [K, 2, ...]: every sequence has its own for each of the two attentions.
    """

    def __init__(self, sequences: int, dim: int, heads: int) -> None:
        super().__init__()
        # Orthogonal to begin with, so that no direction of the tokens is lost on the way through.
        w_q, w_k, w_v, w_o = torch.linalg.qr(torch.randn(4, sequences, 2, dim, dim)).Q
        self.w_q, self.w_k, self.w_v = (
            nn.Parameter(w.unflatten(-1, (heads, -1)).transpose(2, 3).contiguous())
            for w in (w_q, w_k, w_v)
        )  # [K, 2, H, d, d_k]
        self.w_o = nn.Parameter(w_o.contiguous())

    def topic_path(self, is_topic: Tensor) -> TopicPath:
        """W_V W_O starts as the identity."""
        heads, identity = self.w_v.shape[2], torch.eye(len(is_topic))
        self.w_v.copy_(identity.unflatten(1, (heads, -1)).transpose(0, 1))
        self.w_o.copy_(identity)
        yield self.w_v, is_topic.view(heads, 1, -1)
        yield self.w_o, is_topic

    def forward(self, tokens: Tensor, offsets: Tensor) -> Tensor:
        """From [N, d] and [B * K + 1] to [B, K, 2, d]. With K = 1, the part across is zero."""
        if torch.compiler.is_exporting():
            pool = pool_padded
        elif tokens.device.type == "cpu":
            # Imported here, so that a GPU does not wait for Numba.
            from habitus.methods.cm_ptm.attention_cpu import pool_fused as pool
        else:
            pool = pool_grouped
        pooled = pool(tokens, offsets, self.w_q * self.w_q.shape[-1] ** -0.5, self.w_k)
        values = torch.einsum("bkahd,kahde->bkahe", pooled, self.w_v).flatten(-2)
        return torch.einsum("bkad,kade->bkae", values, self.w_o)


def pool_grouped(tokens: Tensor, offsets: Tensor, w_q: Tensor, w_k: Tensor) -> Tensor:
    """mean(A) X for every head, [B, K, 2, H, d], from W_Q / √d_k and W_K of [K, 2, H, d, d_k].

    Runs on any device. Examples of like lengths go to torch's fused attention together.
    """
    forms = _forms(w_q, w_k)
    sequences, dim = len(forms), tokens.shape[1]
    starts, lengths = offsets[:-1].view(-1, sequences), offsets.diff().view(-1, sequences)
    pooled = tokens.new_zeros(len(starts), sequences, 2, forms.shape[-1] // dim, dim)
    for k in range(sequences):
        own = starts[:, k], lengths[:, k]
        others = starts[:, 0], lengths.sum(1) - lengths[:, k]
        for scope in (ACROSS, WITHIN) if sequences > 1 else (WITHIN,):
            key_starts, key_lengths = others if scope == ACROSS else own
            size_class = _size_class(own[1]) * 64 + _size_class(key_lengths)
            for group in (torch.nonzero(size_class == c)[:, 0] for c in size_class.unique()):
                query_rows, is_query = pad_rows(own[0][group], own[1][group])
                key_rows, is_key = pad_rows(key_starts[group], key_lengths[group])
                if scope == ACROSS:  # step over the sequence's own tokens
                    key_rows = key_rows + (key_rows >= own[0][group, None]) * own[1][group, None]
                queries = (tokens[query_rows] @ forms[k, scope]).unflatten(-1, (-1, dim))
                keys = tokens[key_rows][:, None].expand(-1, queries.shape[2], -1, -1)
                attended = F.scaled_dot_product_attention(
                    queries.transpose(1, 2), keys, keys, is_key[:, None, None], scale=1.0
                )
                fraction = is_query / own[1][group, None]
                pooled[group, k, scope] = (attended * fraction[:, None, :, None]).sum(2).to(pooled)
    return pooled


def pool_padded(tokens: Tensor, offsets: Tensor, w_q: Tensor, w_k: Tensor) -> Tensor:
    """As `pool_grouped`, with every example in one group, as a graph with no loops needs."""
    forms = _forms(w_q, w_k)
    sequences, dim = len(forms), tokens.shape[1]
    starts, lengths = offsets[:-1].view(-1, sequences), offsets.diff().view(-1, sequences)
    padded = [pad_rows(starts[:, k], lengths[:, k]) for k in range(sequences)]
    pooled = []
    for k, (rows, is_query) in enumerate(padded):
        for scope, seen in enumerate([padded[:k] + padded[k + 1 :], [padded[k]]]):
            key_rows, is_key = (torch.cat(x, dim=1) for x in zip(*seen or padded, strict=True))
            queries = (tokens[rows] @ forms[k, scope]).unflatten(-1, (-1, dim)).transpose(1, 2)
            keys = tokens[key_rows][:, None]
            scores = (queries @ keys.transpose(2, 3)).masked_fill(~is_key[:, None, None], -1e30)
            fraction = (is_query / lengths[:, k, None])[:, None, None]
            pooled.append((fraction @ scores.softmax(-1) @ keys)[:, :, 0] * float(bool(seen)))
    return torch.stack(pooled, dim=1).unflatten(1, (sequences, 2))


def _forms(w_q: Tensor, w_k: Tensor) -> Tensor:
    """[K, 2, d, H * d]: each head's W_Q W_Kᵀ, side by side, in float32."""
    with torch.autocast(w_q.device.type, enabled=False):
        return (w_q @ w_k.mT).transpose(2, 3).flatten(-2)


def _size_class(lengths: Tensor) -> Tensor:
    """Lengths up to 32 are one class; each doubling is another."""
    return lengths.clamp(min=32).log2().ceil().long()

"""From an encoder's states, a first one [B, d] and those of the events [N, d], to [B, d]."""

import torch
from torch import Tensor, nn

from habitus.history.batch import Batch
from habitus.nn.ragged import segment_softmax, segment_sum


def last_state(offsets: Tensor, first: Tensor, states: Tensor) -> Tensor:
    """The first, for a sequence with no events."""
    own = torch.arange(first.shape[0], device=first.device)
    indices = torch.where(offsets.diff() > 0, offsets[1:] - 1 + first.shape[0], own)
    return torch.cat([first, states]).index_select(0, indices)


def joined(events: Batch, first: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
    """All the states [B + N, d], and the sequence that each is of."""
    own = torch.arange(events.size, device=first.device)
    return torch.cat([first, states]), torch.cat([own, events.segment_ids])


class AttentionPooling(nn.Module):
    """Additive attention: a mean weighted by softmax(q · tanh(W x + b)), for a learned query q."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(dim, dim), nn.Tanh(), nn.Linear(dim, 1, bias=False))

    def forward(self, events: Batch, first: Tensor, states: Tensor) -> Tensor:
        x, segment_ids = joined(events, first, states)
        weights = segment_softmax(segment_ids, events.size, self.score(x))
        return segment_sum(segment_ids, events.size, x * weights)

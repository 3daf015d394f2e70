"""From an encoder's states, a first one [B, d] and those of the events [N, d], to [B, d]."""

from torch import Tensor

from habitus.history.batch import Batch
from habitus.nn.ragged import segment_sum


def mean_state(events: Batch, first: Tensor, states: Tensor) -> Tensor:
    total = first + segment_sum(events.segment_ids, events.size, states)
    return total / (1 + events.offsets.diff()[:, None])

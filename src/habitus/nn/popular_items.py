"""Adds to a vector how likely its user is to use each of the most popular items. Topics say what
kind of thing a user likes, and not whether they have had this very one."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.batch import Batch
from habitus.nn.activity import faded_weights
from habitus.nn.distributed import global_mean
from habitus.nn.ragged import segment_sum

SCALES = (4, 16, 64, 1e9)  # in days
TASTE_SCALE = 0.02  # so that the many weights on the whole vector learn slowly
FIRST_BIAS = -2.0


class PopularItems(nn.Module):
    """An item's log-odds are a sum of the user's level of activity, their taste for it, and the
    logs of their own faded counts of it, which are weighted by their activity."""

    def __init__(self, count: int, width: int, activity_width: int) -> None:
        super().__init__()
        self.codes = nn.Buffer(torch.full((count,), -1))
        self.taste = nn.Linear(width, count, bias=False)
        self.weights = nn.Linear(activity_width, 1 + len(SCALES))
        self.bias = nn.Parameter(torch.full((count,), FIRST_BIAS))

    def forward(self, batch: Batch, vectors: Tensor, activity: Tensor) -> Tensor:
        """[B, count]: the log-odds, less each item's bias."""
        count = len(self.codes)
        events, places = (batch.codes["item"][:, None] == self.codes).nonzero().unbind(1)
        faded = faded_weights(batch.ages[events], SCALES)
        cells = batch.segment_ids[events] // batch.sequences * count + places
        own = segment_sum(cells, batch.size * count, faded).log1p().view(-1, count, len(SCALES))
        terms = F.pad(own, (1, 0), value=1.0) * self.weights(activity)[:, None]
        return terms.sum(2) + TASTE_SCALE * self.taste(vectors)

    def loss(self, logits: Tensor, later_items: Tensor, is_observed: Tensor) -> Tensor:
        """`later_items` [B, any] are the codes of those that each user went on to use."""
        is_used = (later_items[:, None] == self.codes[:, None]).any(2).float()
        losses = F.binary_cross_entropy_with_logits(logits + self.bias, is_used, reduction="none")
        return global_mean((losses.mean(1) * is_observed).sum(), is_observed.sum())

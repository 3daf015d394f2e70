"""Adds how much and how lately to a vector. A mean over events says what they were, and is nearly
the same for ten of them as for a hundred."""

import torch
from torch import Tensor, nn

from habitus.history.batch import Batch
from habitus.nn.ragged import segment_reduce, sum_each
from habitus.nn.standardise import Standardise

SCALES = (1 / 16, 1 / 4, 1, 4, 16, 64, 256, 1e9)  # in days
VISIT_GAP, NEVER = 1 / 24, 4096.0  # in days
HIDDEN = 64


def faded_weights(ages: Tensor, scales: tuple[float, ...]) -> Tensor:
    """[N, scales]. The floor keeps denormals out, which are slow."""
    return (-ages[:, None] / ages.new_tensor(scales)).clamp(min=-30).exp()


def activity_counts(batch: Batch) -> Tensor:
    """[B, K * 18]: for each sequence, the logs of its events and of its visits, faded at each time
    scale, and of the hours since its newest and its oldest event."""
    ages, sequence, count = batch.ages, batch.segment_ids, batch.offsets.shape[0] - 1
    faded = faded_weights(ages, SCALES)
    before = nn.functional.pad(ages, (1, 0))[batch.rows]  # in ONNX, `roll` fails with no events
    starts_visit = (before - ages > VISIT_GAP) | (batch.rows == batch.offsets[sequence])
    sums = sum_each(batch, faded, [torch.ones_like(ages), starts_visit.float()]).flatten(1)
    newest = segment_reduce(sequence, count, ages, "amin", NEVER)
    oldest = segment_reduce(sequence, count, ages, "amax", 0)
    counts = torch.cat([sums, 24 * newest[:, None], 24 * oldest[:, None]], dim=1).log1p()
    return counts.view(-1, batch.sequences * counts.shape[1])


class ActivityMixer(nn.Module):
    """A two-layer MLP of the `activity_counts`, and of the dimensions that it is added to."""

    def __init__(self, sequences: int, width: int) -> None:
        super().__init__()
        counts = sequences * (2 * len(SCALES) + 2)
        self.standardise = Standardise(counts)
        self.mlp = nn.Sequential(
            nn.Linear(counts + width, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, width)
        )

    def forward(self, batch: Batch, own: Tensor) -> Tensor:
        """[B, width], from the same."""
        return self.mlp(torch.cat([self.standardise(activity_counts(batch)), own], dim=1))

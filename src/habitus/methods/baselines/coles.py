"""CoLES: slices of one user's history lie close, and others' apart."""

from typing import Literal, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from habitus.errors import HabitusError
from habitus.history.batch import Batch
from habitus.history.event_index import EventIndex
from habitus.history.sampler import Sampler
from habitus.history.views import TimedView
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.methods.baselines.base import SequenceConfig, SequenceMethod, SequenceModel
from habitus.methods.baselines.recurrent import FieldGRU
from habitus.methods.baselines.subsequence_sampler import SubsequenceSampler
from habitus.methods.baselines.tokens import OCTAVES, field_sizes, octave_code
from habitus.nn.distributed import all_gather

MARGIN, HARDEST = 0.5, 5
MAX_DEFAULT_SHORTEST = 25


class CoLESConfig(SequenceConfig):
    batch_size: PositiveInt = 64
    table_rate: PositiveFloat = 20.0
    length: int = Field(default=1000, gt=0, le=8192)
    dim: int = Field(default=128, gt=0, le=4096)
    field_dim: int = Field(default=16, gt=0, le=4096)
    slices: int = Field(default=5, ge=2, le=64)
    longest: PositiveInt = 200  # slice
    # It stays as pytorch-lifestream has it: its examples have no cut, nor its tokens a sum.
    topics: Literal[0] = 0
    ages: Literal[False] = False  # it has ages of its own
    activity: Literal[False] = False
    window_weight: float = Field(default=0, ge=0, le=0)
    standardise: Literal[False] = False
    averaging: float = Field(default=0, ge=0, lt=1)
    # Left to the log.
    shortest: PositiveInt | None = None
    least_events: PositiveInt | None = None  # of a user who is trained on

    def fitted(self, history: HistoryWindow, vocabulary: Vocabulary) -> Self:
        # A slice must be able to leave most of a typical history out.
        usual = int(np.clip(np.median(history.lengths) // 4, 1, MAX_DEFAULT_SHORTEST))
        shortest = self.shortest or min(usual, self.longest)
        if shortest > self.longest:
            raise HabitusError(f"shortest ({shortest}) is more than longest ({self.longest}).")
        bounds = {"shortest": shortest, "least_events": self.least_events or shortest + 1}
        return super().fitted(history, vocabulary).model_copy(update=bounds)

    def sampler(self, history: HistoryWindow, event_index: EventIndex) -> Sampler:
        assert self.shortest and self.least_events, "not fitted"
        bounds = self.shortest, self.longest
        return SubsequenceSampler(
            history, event_index, self.cuts, self.slices, bounds, self.least_events
        )

    def default_examples(self, events: int) -> int:
        return 35_000


def margin_loss(vectors: Tensor, slices: int) -> Tensor:
    """D² for each pair of a user's slices, and max(0, margin - D)² for each slice's nearest of
    other users. `vectors` are of unit length, with each user's `slices` together."""
    with torch.autocast(vectors.device.type, enabled=False):  # small distances would be lost
        squares = 2 - 2 * vectors @ vectors.T
    users = torch.arange(len(vectors), device=vectors.device) // slices
    is_own = users[:, None] == users
    nearest = squares.masked_fill(is_own, 4).topk(min(HARDEST, len(vectors)), largest=False).values
    apart = (MARGIN - nearest.clamp(min=1e-8).sqrt()).relu().square().sum()
    return ((squares * is_own).triu(1).sum() + apart) / len(vectors)


class CoLESModel(SequenceModel):
    def __init__(self, config: CoLESConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        times = {"gap": OCTAVES, "age": OCTAVES, "hour": 24, "weekday": 7}
        self.gru = FieldGRU(field_sizes(vocabulary) | times, config.field_dim, config.dim)

    def forward(self, events: Batch) -> Tensor:
        # The nudge keeps a time on the hour from being rounded into the hour before.
        hours = (24 * events.numeric["week"] + 1e-4).long() % (7 * 24)
        times = {"gap": octave_code(events.numeric["gap"]), "age": octave_code(events.ages)}
        times |= {"hour": 1 + hours % 24, "weekday": 1 + hours // 24}
        return self.gru(events.codes | times, events.offsets)

    def losses(self, events: Batch, progress: float) -> dict[str, Tensor]:
        return {"margin": margin_loss(all_gather(F.normalize(self(events))), self.config.slices)}


class CoLES(SequenceMethod):
    name = "coles"
    description = "A GRU, trained to bring slices of one user's history together."
    config_type, model_type, view_type = CoLESConfig, CoLESModel, TimedView

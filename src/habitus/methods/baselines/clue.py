"""CLUE: two dropout passes of one history agree, with no negatives."""

from itertools import pairwise

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.methods.baselines.base import SequenceEncoderConfig, SequenceMethod, SequenceModel
from habitus.methods.baselines.tokens import Tokens
from habitus.nn.transformer import dropping

PREDICTOR_RATE = 10.0


class CLUEConfig(SequenceEncoderConfig):
    heads: PositiveInt = 4
    key_dropout: float = Field(default=0.5, ge=0, lt=1)
    # The loss is also low where all vectors are alike, so it cannot pick the best epoch.
    validation_share: float = Field(default=0, ge=0, lt=1)


def mlp(*widths: int) -> nn.Module:
    layers: list[nn.Module] = []
    for width_in, width_out in pairwise(widths):
        layers += [nn.Linear(width_in, width_out), nn.BatchNorm1d(width_out), nn.ReLU()]
    return nn.Sequential(*layers[:-2])


def agreement_loss(p: Tensor, z: Tensor) -> Tensor:
    """-½ [cos(p₁, sg z₂) + cos(p₂, sg z₁)], from [2, B, d] each."""
    return -F.cosine_similarity(p, z.detach().flip(0), dim=-1).mean()


class CLUEModel(SequenceModel):
    def __init__(self, config: CLUEConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        dim = config.dim
        self.tokens = Tokens(config, vocabulary, config.length)
        self.encoder = config.transformer(causal=True, key_dropout=config.key_dropout)
        self.projector = nn.Sequential(mlp(dim, dim, dim, dim), nn.BatchNorm1d(dim))
        self.predictor = mlp(dim, dim, dim)

    def forward(self, events: Batch) -> Tensor:
        return self.encoder(*self.tokens(events), only_first=True)[0]

    def losses(self, events: Batch, progress: float) -> dict[str, Tensor]:
        tokens = self.tokens(events)
        with dropping(self.encoder):
            z = self.projector(torch.cat([self.encoder(*tokens, True)[0] for _ in range(2)]))
        p = self.predictor(z)
        return {"agreement": agreement_loss(p.unflatten(0, (2, -1)), z.unflatten(0, (2, -1)))}


class CLUE(SequenceMethod):
    name = "clue"
    description = "A causal Transformer whose two dropout passes are trained to agree."
    config_type, model_type = CLUEConfig, CLUEModel

    def rate_factor(self, parameter: str) -> float:
        """With no negatives, the encoder learns only while the predictor keeps ahead of it."""
        return PREDICTOR_RATE if ".predictor." in parameter else super().rate_factor(parameter)

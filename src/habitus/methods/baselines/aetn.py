"""AETN: an autoencoder of the installed apps at the head of a Transformer over installs and
uninstalls."""

from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.action_roles import ROLES
from habitus.history.batch import Batch
from habitus.history.usage_view import CHANGES, LAUNCHES, RETENTION
from habitus.history.vocabulary import Vocabulary
from habitus.methods.baselines.base import Baseline, EncoderConfig
from habitus.methods.baselines.item_head import ItemHead
from habitus.methods.baselines.tokens import Tokens, mask_count
from habitus.methods.usage_config import UsageConfig
from habitus.nn.bags import unit_sum
from habitus.nn.losses.items import ItemCounts, ItemScorer, positive_weight_for
from habitus.nn.tokens import AGES, age_code

MASKED_APPS = 3


class AETNConfig(EncoderConfig, UsageConfig):
    heads: PositiveInt = 4
    width: int = Field(default=128, gt=0, le=4096)  # of the bottleneck
    long_length: int = Field(default=50, gt=0, le=8192)
    # The paper reads no launches: 0.
    short_length: int = Field(default=32, ge=0, le=8192)


class AETN(Baseline):
    name = "aetn"
    description = "An autoencoder of the installed items, joined to a Transformer over changes."
    config_type = AETNConfig
    top = ("bottleneck.",)

    config: AETNConfig

    def __init__(self, config: AETNConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.view, self.width = config.view(vocabulary), config.width
        dim, length = config.dim, config.short_length + config.long_length
        self.tokens = Tokens(config, vocabulary, length, role=len(ROLES), age=AGES)
        self.encoder, self.decoder = config.transformer(conditioned=True), config.transformer(1)
        half = max(1, dim // 2)
        self.autoencoder = nn.Sequential(
            nn.Linear(dim, half), nn.LeakyReLU(0.1), nn.Linear(half, dim)
        )
        self.bottleneck = nn.Sequential(nn.Linear(dim, self.width), nn.Tanh())
        self.to_retention, self.to_decoder = nn.Linear(self.width, dim), nn.Linear(self.width, dim)
        self.retention = ItemScorer(vocabulary, config.negatives, bias=True)
        self.positive_weight = positive_weight_for(vocabulary)
        self.masked_head = ItemHead(vocabulary, dim, config.negatives)
        self.decoder_head = ItemHead(vocabulary, dim, config.negatives)
        self.add_shared_parts(sequences=3)

    def first_layer(self, installed: Batch) -> Tensor:
        """[B, d]: the autoencoder's, which is also the Transformer's first token."""
        apps = self.tokens.embedding(**{n: installed.codes[n] for n in ("item", "category")})
        total = unit_sum(
            apps, installed.segment_ids, installed.size, self.config.dropout, self.training
        )
        return F.leaky_relu(total + self.tokens.first, 0.1)

    def encode(self, r: Tensor, events: Batch, hidden: Tensor | None) -> tuple[Tensor, Tensor]:
        _, tokens, offsets = self.tokens(events, hidden, **date_and_type(events))
        first, states = self.encoder(r, tokens, offsets, only_first=hidden is None)
        return self.bottleneck(first), states

    def pooled(self, batch: Batch) -> Tensor:
        r = self.first_layer(batch.sequence(RETENTION))
        return self.encode(r, batch.sequence(LAUNCHES, CHANGES), None)[0]

    def own_losses(self, batch: Batch) -> dict[str, Tensor]:
        installed, events = batch.sequence(RETENTION), batch.sequence(LAUNCHES, CHANGES)
        r = self.first_layer(installed)
        x = ItemCounts.of(installed.segment_ids, installed.codes["item"])
        hidden = mask_count(events, MASKED_APPS)
        vector, states = self.encode(r, events, hidden)
        embedding = self.tokens.embedding
        slots = embedding(**date_and_type(events), position=events.positions)
        _, decoded = self.decoder(self.to_decoder(vector), slots, events.offsets)

        def retention(contexts: Tensor) -> Tensor:
            return self.retention.binary_cross_entropy(embedding, contexts, x, self.positive_weight)

        return {
            "autoencoder": retention(self.autoencoder(r)),
            "retention": retention(self.to_retention(vector)),
            "sequence": self.decoder_head(self.tokens, events, decoded),
            "masked": self.masked_head(self.tokens, events, states, hidden),
        }


def date_and_type(events: Batch) -> dict[str, Tensor]:
    return {"age": age_code(events.ages), "role": events.codes["role"]}

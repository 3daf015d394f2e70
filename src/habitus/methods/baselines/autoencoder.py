"""A denoising autoencoder of the set of items that a user has touched."""

from typing import cast

from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.methods.base import Negatives
from habitus.methods.baselines.bags import BagEmbedding, distinct_items
from habitus.methods.baselines.base import SequenceConfig, SequenceMethod, SequenceModel
from habitus.nn.losses.items import ItemCounts, ItemScorer, positive_weight_for
from habitus.nn.ragged import segment_sum
from habitus.nn.topic_path import TopicPath, through


class AutoencoderConfig(SequenceConfig):
    batch_size: PositiveInt = 64
    table_rate: PositiveFloat = 0.5
    window_weight: float = Field(default=0.1, ge=0)  # its own loss's gradients are small
    length: int = Field(default=512, gt=0, le=8192)
    hidden: int = Field(default=256, gt=0, le=4096)
    dropout: float = Field(default=0.2, ge=0, lt=1)  # of the input's items
    negatives: Negatives = 1024

    @property
    def table_width(self) -> int:
        return self.hidden


class AutoencoderModel(SequenceModel):
    """items → hidden → dim → hidden → items, with the first and last layers tied."""

    def __init__(self, config: AutoencoderConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        hidden, self.positive_weight = config.hidden, positive_weight_for(vocabulary)
        self.embedding = BagEmbedding(config, vocabulary)
        self.encoder = nn.Sequential(nn.LeakyReLU(0.1), nn.Linear(hidden, config.dim))
        self.decoder = nn.Sequential(nn.Linear(config.dim, hidden), nn.LeakyReLU(0.1))
        self.scorer = ItemScorer(vocabulary, config.negatives, bias=True)

    def topic_path(self, is_topic: Tensor) -> TopicPath:
        in_vector = F.pad(is_topic, (0, self.width))[: self.width]
        yield from through(cast(nn.Linear, self.encoder[1]), in_vector, gain=1)

    def forward(self, events: Batch) -> Tensor:
        return self.encode(*distinct_items(events))

    def encode(self, bag: Batch, weights: Tensor) -> Tensor:
        vectors = self.embedding.of_events(bag)
        return self.encoder(segment_sum(bag.segment_ids, bag.size, vectors * weights[:, None]))

    def losses(self, events: Batch, progress: float) -> dict[str, Tensor]:
        bag, weights = distinct_items(events)
        decoded = self.decoder(self.encode(bag, F.dropout(weights, self.config.dropout)))
        clean, weight = ItemCounts.of(bag.segment_ids, bag.codes["item"]), self.positive_weight
        return {"items": self.scorer.binary_cross_entropy(self.embedding, decoded, clean, weight)}


class Autoencoder(SequenceMethod):
    name = "autoencoder"
    description = "A denoising autoencoder of the items that a user has touched."
    config_type, model_type = AutoencoderConfig, AutoencoderModel

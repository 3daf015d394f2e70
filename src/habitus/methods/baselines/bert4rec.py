"""BERT4Rec: a bidirectional Transformer that names masked items."""

import torch
from pydantic import Field
from torch import Tensor

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.methods.base import Negatives
from habitus.methods.baselines.base import SequenceEncoderConfig, SequenceMethod, SequenceModel
from habitus.methods.baselines.item_head import ItemHead
from habitus.methods.baselines.tokens import Tokens
from habitus.nn.pooling import mean_state
from habitus.nn.tokens import random_mask

LAST_ONLY_PROBABILITY = 0.1  # of examples, in which just the newest item is masked


class BERT4RecConfig(SequenceEncoderConfig):
    masked_share: float = Field(default=0.4, gt=0, lt=1)
    negatives: Negatives = 512


class BERT4RecModel(SequenceModel):
    def __init__(self, config: BERT4RecConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.tokens = Tokens(config, vocabulary, config.length)
        self.encoder = config.transformer()
        self.head = ItemHead(vocabulary, config.dim, config.negatives)

    def forward(self, events: Batch) -> Tensor:
        return mean_state(events, *self.encoder(*self.tokens(events)))

    def losses(self, events: Batch, progress: float) -> dict[str, Tensor]:
        is_last_only = torch.rand(events.size, device=events.ages.device) < LAST_ONLY_PROBABILITY
        drawn = random_mask(events, self.config.masked_share)
        hidden = torch.where(is_last_only[events.segment_ids], events.positions == 1, drawn)
        _, states = self.encoder(*self.tokens(events, hidden))
        return {"masked": self.head(self.tokens, events, states, hidden)}


class BERT4Rec(SequenceMethod):
    name = "bert4rec"
    description = "A bidirectional Transformer, trained to name masked items."
    config_type, model_type = BERT4RecConfig, BERT4RecModel

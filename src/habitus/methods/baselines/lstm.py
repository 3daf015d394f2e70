"""Stacked LSTM layers that name each next item: MAFN's "hierarchical LSTM"."""

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.methods.base import Negatives
from habitus.methods.baselines.base import SequenceConfig, SequenceMethod, SequenceModel
from habitus.methods.baselines.item_head import ItemHead
from habitus.methods.baselines.pooling import last_state
from habitus.methods.baselines.recurrent import Recurrent
from habitus.methods.baselines.tokens import Tokens
from habitus.nn.pooling import mean_state


class LSTMConfig(SequenceConfig):
    window_weight: float = Field(default=1.0, ge=0)  # more would drown its own loss
    learning_rate: PositiveFloat = 5e-3
    table_rate: PositiveFloat = 0.5
    layers: int = Field(default=2, gt=0, le=48)
    negatives: Negatives = 256


class LSTMModel(SequenceModel):
    def __init__(self, config: LSTMConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        dim, self.width = config.dim, 2 * config.dim
        self.tokens = Tokens(config, vocabulary, config.length)
        self.encoder = Recurrent(nn.LSTM(dim, dim, config.layers, batch_first=True))
        self.head = ItemHead(vocabulary, dim, config.negatives)

    def forward(self, events: Batch) -> Tensor:
        """The last state alone holds little but the last few events, so the mean joins it."""
        states = self.encoder(*self.tokens(events))
        return torch.cat([last_state(events.offsets, *states), mean_state(events, *states)], dim=1)

    def losses(self, events: Batch, progress: float) -> dict[str, Tensor]:
        first, states = self.encoder(*self.tokens(events))
        is_oldest = events.rows == events.offsets[events.segment_ids]
        before = torch.where(is_oldest, events.segment_ids, len(first) + events.rows - 1)
        contexts = torch.cat([first, states]).index_select(0, before)
        return {"next": self.head(self.tokens, events, contexts)}


class LSTM(SequenceMethod):
    name = "lstm"
    description = "Two LSTM layers, trained to name each next item."
    config_type, model_type = LSTMConfig, LSTMModel

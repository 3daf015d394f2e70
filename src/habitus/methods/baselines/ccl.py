"""CCL: contrast with a history whose masked events a generator has filled, more of them as
training goes on."""

from dataclasses import replace

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.methods.base import Negatives
from habitus.methods.baselines.base import SequenceEncoderConfig, SequenceMethod, SequenceModel
from habitus.methods.baselines.item_head import ItemHead
from habitus.methods.baselines.pooling import last_state
from habitus.methods.baselines.tokens import Tokens
from habitus.nn.losses.contrastive import contrast
from habitus.nn.tokens import item_codes, random_mask

EASIEST, HARDEST = 0.1, 0.5  # fractions of events replaced
DONORS = 256


class CCLConfig(SequenceEncoderConfig):
    dropout: float = Field(default=0.2, ge=0, lt=1)
    temperature: PositiveFloat = 0.2
    negatives: Negatives = 512


class CCLModel(SequenceModel):
    def __init__(self, config: CCLConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.tokens = Tokens(config, vocabulary, config.length)
        self.encoder, self.generator = config.transformer(causal=True), config.transformer(layers=1)
        self.head = ItemHead(vocabulary, config.dim, config.negatives)

    def forward(self, events: Batch) -> Tensor:
        return last_state(events.offsets, *self.encoder(*self.tokens(events)))

    def losses(self, events: Batch, progress: float) -> dict[str, Tensor]:
        level = progress if self.training else 0.5  # so that validations can be compared
        hidden = random_mask(events, EASIEST + level * (HARDEST - EASIEST))
        _, states = self.generator(*self.tokens(events, hidden))
        filled = self.fill(events, hidden, states)
        return {
            "fill": self.head(self.tokens, events, states, hidden),
            "contrast": contrast(self(events), self(filled), self.config.temperature),
        }

    @torch.no_grad()
    def fill(self, events: Batch, hidden: Tensor, states: Tensor) -> Batch:
        """Draws each hidden event's item, with its category, from among the batch's events.

        Common items are among those more often, which takes the place of the softmax's bias.
        """
        donors = torch.randperm(len(hidden), device=hidden.device)[:DONORS]
        items = self.tokens.embedding(item=events.codes["item"][donors])
        probabilities = (self.head.project(states[hidden]) @ items.T).float().softmax(1)
        draws = torch.rand(len(probabilities), 1, device=hidden.device)
        source = events.rows.clone()
        source[hidden] = donors[(probabilities.cumsum(1)[:, :-1] < draws).sum(1)]
        drawn = {field: codes[source] for field, codes in item_codes(events).items()}
        return replace(events, codes=events.codes | drawn)


class CCL(SequenceMethod):
    name = "ccl"
    description = "A causal Transformer that contrasts a history with a masked and refilled one."
    approximates = (
        "its generator sees no user attributes, and its curriculum raises the share of replaced "
        "events from 10% to 50%."
    )
    config_type, model_type = CCLConfig, CCLModel

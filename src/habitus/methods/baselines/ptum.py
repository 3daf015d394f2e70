"""PTUM: a pooled vector that names a hidden event and the next few."""

from pydantic import Field, PositiveInt
from torch import Tensor

from habitus.history.batch import Batch
from habitus.history.views import TimedView
from habitus.history.vocabulary import Vocabulary
from habitus.methods.base import Negatives
from habitus.methods.baselines.base import SequenceEncoderConfig, SequenceMethod, SequenceModel
from habitus.methods.baselines.item_head import ItemHead
from habitus.methods.baselines.pooling import AttentionPooling
from habitus.methods.baselines.tokens import OCTAVES, Tokens, mask_count, octave_code


class PTUMConfig(SequenceEncoderConfig):
    layers: int = Field(default=1, gt=0, le=48)
    next_events: PositiveInt = 2  # K
    negatives: Negatives = 512


class PTUMModel(SequenceModel):
    def __init__(self, config: PTUMConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.tokens = Tokens(config, vocabulary, config.length, gap=OCTAVES)
        self.encoder, self.pool = config.transformer(), AttentionPooling(config.dim)
        self.head = ItemHead(vocabulary, config.dim, config.negatives)

    def forward(self, events: Batch, hidden: Tensor | None = None) -> Tensor:
        tokens = self.tokens(events, hidden, gap=octave_code(events.numeric["gap"]))
        return self.pool(events, *self.encoder(*tokens))

    def losses(self, events: Batch, progress: float) -> dict[str, Tensor]:
        """A candidate's position embedding is left out: it adds the same to every logit."""
        lengths = events.offsets.diff()[events.segment_ids]
        is_next = (events.positions <= self.config.next_events) & (events.positions < lengths)
        shown, later = events.where(~is_next), events.where(is_next)
        # A user's only shown event is not hidden, as nothing would be left to go on.
        hidden = mask_count(shown, 1) & (shown.offsets.diff() > 1)[shown.segment_ids]
        vectors, masked = self(shown, hidden), shown.where(hidden)
        return {
            "masked": self.head(self.tokens, masked, vectors[masked.segment_ids]),
            "next": self.head(self.tokens, later, vectors[later.segment_ids]),
        }


class PTUM(SequenceMethod):
    name = "ptum"
    description = "A pooled Transformer, trained to name one hidden event and the next two."
    config_type, model_type, view_type = PTUMConfig, PTUMModel, TimedView

"""IDICL: a dictionary of interests, and contrast between two periods of one user's history."""

from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.methods.baselines.base import SequenceConfig, SequenceMethod, SequenceModel
from habitus.methods.baselines.pooling import joined
from habitus.methods.baselines.tokens import Tokens
from habitus.nn.losses.contrastive import contrast
from habitus.nn.ragged import segment_softmax, segment_sum


class IDICLConfig(SequenceConfig):
    batch_size: PositiveInt = 128
    prototypes: int = Field(default=32, gt=0, le=4096)
    interests: PositiveInt = 5
    temperature: PositiveFloat = 0.3


class IDICLModel(SequenceModel):
    def __init__(self, config: IDICLConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.tokens = Tokens(config, vocabulary, config.length)
        self.dictionary = nn.Linear(config.dim, config.prototypes, bias=False)

    def forward(self, events: Batch) -> Tensor:
        """The mean, over the user's main interests, of the events pooled under each."""
        x, segment_ids = joined(events, *self.tokens(events)[:2])
        affinity, count = self.dictionary(x), min(self.config.interests, self.config.prototypes)
        main = segment_sum(segment_ids, events.size, affinity.detach().float()).topk(count).indices
        weights = segment_softmax(segment_ids, events.size, affinity.gather(1, main[segment_ids]))
        return segment_sum(segment_ids, events.size, x * weights.mean(1, keepdim=True))

    def losses(self, events: Batch, progress: float) -> dict[str, Tensor]:
        lengths = events.offsets.diff()
        is_later = 2 * events.positions <= lengths[events.segment_ids]
        earlier, later = (self(events.where(half))[lengths > 1] for half in (~is_later, is_later))
        return {"periods": contrast(earlier, later, self.config.temperature)}


class IDICL(SequenceMethod):
    name = "idicl"
    description = "Events pooled under a user's main interests, trained to match across periods."
    approximates = (
        "only the abstract was at hand, so the dictionary's size, the choice of interests, the "
        "pooling and the two periods (halves of a history) are ours."
    )
    config_type, model_type = IDICLConfig, IDICLModel

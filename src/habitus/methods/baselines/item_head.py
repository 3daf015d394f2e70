"""Item prediction from an encoder's states, which several baselines train on or start from."""

from typing import Literal

from torch import Tensor, nn

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.methods.baselines.tokens import Tokens
from habitus.nn.losses.items import ItemScorer


class ItemHead(nn.Module):
    """Names events' items from their states, by a softmax over the input's own item embeddings."""

    def __init__(self, vocabulary: Vocabulary, dim: int, negatives: int | Literal["all"]) -> None:
        super().__init__()
        self.project = nn.Linear(dim, dim)
        nn.init.eye_(self.project.weight)  # so that items seen together attract from the start
        self.scorer = ItemScorer(vocabulary, negatives, bias=True)

    def forward(
        self, tokens: Tokens, events: Batch, states: Tensor, among: Tensor | slice = slice(None)
    ) -> Tensor:
        contexts, items = self.project(states[among]), events.codes["item"][among]
        return self.scorer.item_cross_entropy(tokens.embedding, contexts, items)

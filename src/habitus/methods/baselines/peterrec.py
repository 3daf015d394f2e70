"""PeterRec, non-causal: dilated convolutions that name masked items, and adapters to fine-tune."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.methods.base import Negatives
from habitus.methods.baselines.base import SequenceConfig, SequenceMethod, SequenceModel
from habitus.methods.baselines.item_head import ItemHead
from habitus.methods.baselines.tokens import STD, Tokens
from habitus.nn.pooling import mean_state
from habitus.nn.tokens import random_mask

DILATIONS = ((1, 2), (4, 8))  # of the two convolutions in alternate blocks


class PeterRecConfig(SequenceConfig):
    blocks: int = Field(default=8, gt=0, le=64)
    masked_share: float = Field(default=0.3, gt=0, lt=1)
    negatives: Negatives = 512


class Convolution(nn.Module):
    """A dilated convolution of width 3, LayerNorm and ReLU, on sequences laid end to end."""

    def __init__(self, dim: int, dilation: int) -> None:
        super().__init__()
        self.dilation, self.kernel, self.norm = dilation, nn.Linear(3 * dim, dim), nn.LayerNorm(dim)
        with torch.no_grad():  # a sum of neighbours at first, as in `Transformer.start_as_mean`
            self.kernel.weight.add_(torch.eye(dim).repeat(1, 3))

    def forward(self, x: Tensor, earlier: Tensor, later: Tensor) -> Tensor:
        """[N, d] to the same. The others are [N, 1]: how many events each has on either side."""
        step = self.dilation
        padded = F.pad(x, (0, 0, step, step))
        sides = padded[: -2 * step] * (earlier >= step), padded[2 * step :] * (later >= step)
        return self.norm(self.kernel(torch.cat([sides[0], x, sides[1]], dim=1))).relu()


def adapter(dim: int) -> nn.Module:
    """It adds nothing until it is fine-tuned."""
    down, up = nn.Linear(dim, max(1, dim // 4)), nn.Linear(max(1, dim // 4), dim, bias=False)
    nn.init.zeros_(up.weight)
    return nn.Sequential(down, nn.ReLU(), up)


class PeterRecModel(SequenceModel):
    top = ("adapters.",)

    def __init__(self, config: PeterRecConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        dim, blocks = config.dim, range(config.blocks)
        self.tokens = Tokens(config, vocabulary, config.length)
        self.convolutions = nn.ModuleList(
            Convolution(dim, dilation) for block in blocks for dilation in DILATIONS[block % 2]
        )
        # Unscaled, the blocks' outputs would bury the embeddings that they are added to.
        self.gains = nn.Parameter(torch.full((config.blocks,), STD))
        self.adapters = nn.ModuleList(adapter(dim) for _ in blocks)
        self.head = ItemHead(vocabulary, dim, config.negatives)

    def encode(self, events: Batch, hidden: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Pre-training, which hides events, goes round the adapters."""
        first, x, offsets = self.tokens(events, hidden)
        room = (events.rows - offsets[events.segment_ids])[:, None], events.positions[:, None] - 1
        for block, adapt in enumerate(self.adapters):
            y = self.convolutions[2 * block + 1](self.convolutions[2 * block](x, *room), *room)
            x = x + self.gains[block] * (y + adapt(y) if hidden is None else y)
        return first, x

    def forward(self, events: Batch) -> Tensor:
        return mean_state(events, *self.encode(events))

    def losses(self, events: Batch, progress: float) -> dict[str, Tensor]:
        hidden = random_mask(events, self.config.masked_share)
        return {"masked": self.head(self.tokens, events, self.encode(events, hidden)[1], hidden)}


class PeterRec(SequenceMethod):
    name = "peterrec"
    description = "Dilated convolutions, trained to name masked items, with adapters to fine-tune."
    config_type, model_type, default_tune = PeterRecConfig, PeterRecModel, "top"

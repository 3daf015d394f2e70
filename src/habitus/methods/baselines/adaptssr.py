"""AdaptSSR: masked items first, and then a ranking of three kinds of similarity."""

import torch
from torch import Tensor
from torch.nn import functional as F

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.methods.base import Negatives
from habitus.methods.baselines.base import SequenceEncoderConfig, SequenceMethod, SequenceModel
from habitus.methods.baselines.item_head import ItemHead
from habitus.methods.baselines.pooling import AttentionPooling
from habitus.methods.baselines.tokens import Tokens, mask_span, shuffled
from habitus.nn.distributed import all_gather
from habitus.nn.tokens import random_mask
from habitus.nn.transformer import dropping

MASK_PROBABILITY, AUGMENTED_FRACTION = 0.3, 0.6


class AdaptSSRConfig(SequenceEncoderConfig):
    negatives: Negatives = 512


def ranking_loss(u: Tensor) -> Tensor:
    """From [2 views, 2 passes, B, d]: a view's dropout twin should be nearer to it than the other
    view is, and that nearer than anyone else. λ is each example's own."""
    u, size = F.normalize(u, dim=-1), u.shape[2]
    cosines = torch.einsum("vbd,wpcd->vbwpc", u[:, 0], u)
    is_own = torch.eye(size, dtype=torch.bool, device=u.device)[:, None, None]
    n = cosines.masked_fill(is_own, -1).flatten(2).amax(2)
    a = (u[:, 0] * u[:, 1]).sum(-1)
    b = (u[:, :1] * u.flip(0)).sum(-1)  # [2 views, 2 passes, B]
    weight = 1 - b.detach().mean(1).clamp(min=0)  # λ
    return -F.logsigmoid(weight * (a - b.amax(1)) + (1 - weight) * (b.amin(1) - n)).mean()


class AdaptSSRModel(SequenceModel):
    def __init__(self, config: AdaptSSRConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.tokens = Tokens(config, vocabulary, config.length)
        self.encoder = config.transformer(key_dropout=config.dropout)
        self.pool = AttentionPooling(config.dim)
        self.head = ItemHead(vocabulary, config.dim, config.negatives)

    def forward(self, events: Batch, hidden: Tensor | None = None) -> Tensor:
        return self.pool(events, *self.encoder(*self.tokens(events, hidden)))

    def losses(self, events: Batch, progress: float) -> dict[str, Tensor]:
        if progress <= 0.5:
            hidden = random_mask(events, MASK_PROBABILITY)
            _, states = self.encoder(*self.tokens(events, hidden))
            return {"masked": self.head(self.tokens, events, states, hidden)}
        views = augmented(events), augmented(events)
        with dropping(self.encoder):
            u = all_gather(torch.stack([self(*view) for view in views for _ in range(2)]), dim=1)
        # Uncentred, all cosines start near 1, and the easiest way down is to make them equal.
        return {"ranking": ranking_loss((u - u.mean((0, 1))).unflatten(0, (2, 2)))}


def augmented(events: Batch) -> tuple[Batch, Tensor | None]:
    """Cropped, masked or shuffled: the events, and which of them are hidden."""
    match int(torch.randint(3, ())):
        case 0:
            return events.where(mask_span(events, 1 - AUGMENTED_FRACTION)), None
        case 1:
            return events, random_mask(events, AUGMENTED_FRACTION)
    inside = mask_span(events, AUGMENTED_FRACTION)
    return shuffled(events, ~(inside & inside.roll(1))), None


class AdaptSSR(SequenceMethod):
    name = "adaptssr"
    description = "A pooled Transformer, trained on masked items and then to rank augmented views."
    config_type, model_type = AdaptSSRConfig, AdaptSSRModel

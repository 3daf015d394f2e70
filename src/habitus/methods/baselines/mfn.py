"""MFN: macro behaviour (installs and uninstalls) and micro behaviour (launches), encoded apart and
then fused."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.action_roles import ROLES
from habitus.history.batch import Batch
from habitus.history.usage_view import CHANGES, LAUNCHES, RETENTION
from habitus.history.vocabulary import Vocabulary
from habitus.methods.baselines.base import Baseline, EncoderConfig
from habitus.methods.baselines.item_head import ItemHead
from habitus.methods.baselines.tokens import Tokens
from habitus.methods.usage_config import UsageConfig
from habitus.nn.losses.contrastive import contrast
from habitus.nn.losses.items import ItemCounts
from habitus.nn.pooling import mean_state
from habitus.nn.ragged import segment_sum
from habitus.nn.tokens import random_mask

GROUPS, CHANNELS = 16, 4  # of categories: the commonest alone, and the rest as one
MASK_PROBABILITY, TEMPERATURE = 0.15, 0.1


class MFNConfig(EncoderConfig, UsageConfig):
    pass


class MFN(Baseline):
    name = "mfn"
    description = "Transformers over installs and over launches, fused through their categories."
    approximates = (
        "no code of it was found, so macro as installs and micro as launches, the contrastive "
        "estimate of mutual information, and the masked-item loss on the vector are ours."
    )
    config_type = MFNConfig
    top = ("gate.", "from_matrix.")

    group: Tensor

    def __init__(self, config: MFNConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.view, self.width, dim = config.view(vocabulary), config.dim, config.dim
        length = max(config.short_length, config.long_length)
        self.tokens = Tokens(config, vocabulary, length, role=len(ROLES))
        self.encoders = nn.ModuleList(config.transformer() for _ in range(2))
        self.co_attention = nn.Linear(dim, dim, bias=False)
        self.from_matrix = nn.Sequential(
            nn.Conv2d(1, CHANNELS, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
            nn.Linear(CHANNELS * (GROUPS // 2) ** 2, dim),
        )  # fmt: skip
        self.gate, self.form = nn.Linear(3 * dim, 3), nn.Parameter(torch.eye(dim))
        self.head = ItemHead(vocabulary, dim, config.negatives)
        rank = vocabulary.ranks("category")
        group = np.append(GROUPS, rank).clip(max=GROUPS - 1)
        self.register_buffer("group", torch.from_numpy(group))
        self.add_shared_parts(sequences=3)

    def encode(self, k: int, events: Batch, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """A sequence's mean state [B, d], and its mean embedding in each group [B, GROUPS, d]."""
        first, tokens, offsets = self.tokens(events, hidden, role=events.codes["role"])
        cells = events.segment_ids * GROUPS + self.group[events.codes["category"] * ~hidden]
        sums = segment_sum(cells, events.size * GROUPS, F.pad(tokens, (0, 1), value=1.0))
        means = (sums[:, :-1] / sums[:, -1:].clamp(min=1)).unflatten(0, (-1, GROUPS))
        return mean_state(events, *self.encoders[k](first, tokens, offsets)), means

    def fuse(self, batch: Batch, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The vector, and the macro and micro encodings."""
        sequence = batch.segment_ids % batch.sequences
        macro, by_macro = self.encode(0, batch.sequence(CHANGES), hidden[sequence == CHANGES])
        micro, by_micro = self.encode(1, batch.sequence(LAUNCHES), hidden[sequence == LAUNCHES])
        matrix = (self.co_attention(by_macro) @ by_micro.transpose(1, 2)).tanh()
        parts = torch.stack([macro, micro, self.from_matrix(matrix[:, None])], dim=1)
        weights = self.gate(parts.flatten(1)).softmax(1)
        return (parts * weights[:, :, None]).sum(1), macro, micro

    def pooled(self, batch: Batch) -> Tensor:
        return self.fuse(batch, torch.zeros_like(batch.ages, dtype=torch.bool))[0]

    def own_losses(self, batch: Batch) -> dict[str, Tensor]:
        is_read = batch.segment_ids % batch.sequences != RETENTION
        hidden = random_mask(batch, MASK_PROBABILITY) & is_read
        vector, macro, micro = self.fuse(batch, hidden)
        users = batch.segment_ids[hidden] // batch.sequences
        own = ItemCounts.of(users, batch.codes["item"][hidden])
        contexts = self.head.project(vector)
        return {
            "mutual": contrast(macro @ self.form, micro, TEMPERATURE),
            "masked": self.head.scorer.cross_entropy(self.tokens.embedding, contexts, own),
        }

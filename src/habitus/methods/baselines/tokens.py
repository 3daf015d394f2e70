"""The baselines' input: a token for each event of a sequence, and ways to corrupt one."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.methods.network import NetworkConfig
from habitus.nn.embeddings import CodeEmbedding
from habitus.nn.tokens import AGES, age_code, field_codes, hide_items
from habitus.nn.topic_path import TopicPath
from habitus.schema import SCHEMA

STD = 0.1
OCTAVES = 32  # how many codes `octave_code` gives


def field_sizes(vocabulary: Vocabulary) -> dict[str, int]:
    return {
        field: vocabulary.size(field) for field in SCHEMA.categorical
    } | vocabulary.further_sizes


def octave_code(days: Tensor) -> Tensor:
    """A step for each doubling of the seconds."""
    return (1 + 86_400 * days).log2().long().clamp(max=OCTAVES - 1) + 1


class Tokens(nn.Module):
    """The sum of an event's fields, its position from the newest event, and any further codes."""

    def __init__(
        self, config: NetworkConfig, vocabulary: Vocabulary, length: int, **fields: int
    ) -> None:
        super().__init__()
        sizes = field_sizes(vocabulary) | {"mask": 1, "position": length, **fields}
        sizes |= {"age": AGES} if config.ages else {}
        self.embedding = CodeEmbedding(sizes, config.dim, STD)
        for field in ("position", "age"):
            if field in sizes:
                self.embedding.start_smooth(self.embedding.of_field(field)[None])
        self.first = nn.Parameter(STD * torch.randn(config.dim))

    def topic_path(self, is_topic: Tensor) -> TopicPath:
        self.first[is_topic] = 0
        yield self.first, is_topic

    def forward(
        self, events: Batch, hidden: Tensor | None = None, **fields: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """What an encoder takes: a learned first token [B, d], the events' [N, d], and offsets."""
        codes = field_codes(events)
        codes |= {} if hidden is None else hide_items(events, hidden)
        codes |= {"age": age_code(events.ages)} if "age" in self.embedding.sizes else {}
        tokens = self.embedding(**codes | fields, position=events.positions)
        return self.first.expand(events.size, -1), tokens, events.offsets


def mask_count(events: Batch, count: int) -> Tensor:
    """Marks that many events of each sequence, or all of a shorter one."""
    order = (events.segment_ids + torch.rand_like(events.ages, dtype=torch.float64)).argsort()
    return (events.positions <= count)[order]


def mask_span(events: Batch, fraction: float) -> Tensor:
    """Marks consecutive events that make up that fraction of each sequence, rounded up."""
    lengths = events.offsets.diff()
    kept = (fraction * lengths).ceil().long()
    skipped = (torch.rand(len(kept), device=kept.device) * (lengths - kept + 1)).long()
    index = events.positions - 1 - skipped[events.segment_ids]
    return (index >= 0) & (index < kept[events.segment_ids])


def shuffled(events: Batch, starts: Tensor) -> Batch:
    """Shuffles the codes within each run of events. `starts` marks where runs start, as
    sequences also do."""
    starts = starts | (events.rows == events.offsets[events.segment_ids])
    order = (starts.cumsum(0) + torch.rand_like(events.ages, dtype=torch.float64)).argsort()
    return replace(events, codes={field: codes[order] for field, codes in events.codes.items()})

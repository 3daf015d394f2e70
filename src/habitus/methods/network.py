"""What CM-PTM, MAFN and the baselines share, and no paper of theirs has: a start from topics,
events' ages and counts, and forecasts over windows of time. docs/departures.md describes them."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor

from habitus.history.batch import Batch
from habitus.history.cutoff_sampler import HORIZONS
from habitus.history.event_index import EventIndex
from habitus.history.sampler import Sampler
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.history.window_sampler import ITEM_WINDOW, WindowSampler
from habitus.methods.base import Config, Method
from habitus.methods.topic_start import FIELDS, start_table, topic_vectors
from habitus.nn.activity import ActivityMixer, activity_counts
from habitus.nn.embeddings import CodeEmbedding
from habitus.nn.losses.window import WindowLoss
from habitus.nn.popular_items import PopularItems
from habitus.nn.standardise import Standardise
from habitus.nn.topic_path import open_topic_paths
from habitus.nn.transformer import Transformer

TOPIC_FRACTION, MAX_TOPICS = 0.75, 64
MAX_ACTIVITY_WIDTH, SHARED_RATE = 16, 5.0
POPULAR_FRACTION, MAX_POPULAR_ITEMS = 0.125, 32
SCALING_USERS = 1024
WITHOUT_DEPARTURES = {
    "topics": 0,
    "ages": False,
    "activity": False,
    "window_weight": 0.0,
    "popular_items": 0,
    "standardise": False,
    "averaging": 0.0,
}


class NetworkConfig(Config):
    if_unrecorded: ClassVar[dict[str, Any]] = WITHOUT_DEPARTURES
    presets: ClassVar[dict[str, dict[str, Any]]] = {"plain": if_unrecorded}
    # Of `dim`: room for popular items' forecasts that they need not take from the topics.
    spare_fraction: ClassVar[float] = 0

    averaging: float = Field(default=0.97, ge=0, lt=1)
    dim: int = Field(default=64, gt=0, le=4096)
    topics: int | None = Field(default=None, ge=0)  # dimensions that start from an SVD
    topic_rate: float = Field(default=0.03, ge=0, le=1)  # their fraction of the learning rate
    ages: bool = True  # whether a token has its event's age
    activity: bool = True  # whether counts of the events are mixed into the vector
    window_weight: float = Field(default=10.0, ge=0)
    popular_items: int | None = Field(default=None, ge=0)  # that have a forecast in the vector
    standardise: bool = True  # whether heads see the vector at a mean of 0 and a variance near 1

    @property
    def table_width(self) -> int:
        return self.dim

    @property
    def has_windows(self) -> bool:
        return bool(self.window_weight) and self.cuts != "last"

    def fitted(self, history: HistoryWindow, vocabulary: Vocabulary) -> Self:
        popular = self.popular_items
        if popular is None:
            usual = int(self.dim * (self.spare_fraction or POPULAR_FRACTION)) * self.has_windows
            popular = min(usual, MAX_POPULAR_ITEMS, vocabulary.size("item"))
        room = int(TOPIC_FRACTION * min(self.dim, self.table_width)) - (
            0 if self.spare_fraction else popular
        )
        wanted = min(max(room, 0), MAX_TOPICS) if self.topics is None else self.topics
        topics = min(wanted, self.table_width - 1, sum(map(vocabulary.size, FIELDS)))
        filled = {"topics": topics, "popular_items": popular}
        return super().fitted(history, vocabulary).model_copy(update=filled)

    def default_examples(self, events: int) -> int:
        return 50_000

    def sampler(self, history: HistoryWindow, event_index: EventIndex) -> Sampler:
        if self.has_windows:
            return WindowSampler(history, event_index, self.cuts)
        return super().sampler(history, event_index)


class AttentionConfig(NetworkConfig):
    heads: PositiveInt = 2

    @model_validator(mode="after")
    def _heads_divide_dim(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"dim ({self.dim}) must be a multiple of heads ({self.heads}).")
        return self


class TransformerConfig(AttentionConfig):
    layers: int = Field(default=2, gt=0, le=48)
    dropout: float = Field(default=0.1, ge=0, lt=1)

    def transformer(self, layers: int | None = None, **options: Any) -> Transformer:
        return Transformer(self.dim, self.heads, layers or self.layers, self.dropout, **options)


class Network(Method):
    """A subclass calls `add_shared_parts` once it has its own, and its `width`."""

    averages_tables = False

    config: NetworkConfig

    def __init__(self, config: NetworkConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.config = config
        self._names = [vocabulary.size(field) for field in FIELDS]
        self._sources = len(vocabulary.sources)

    def add_shared_parts(self, sequences: int) -> None:
        config = self.config
        self.standardise = Standardise(self.width) if config.standardise else None
        # The last quarter of the first `dim` dimensions, which by default hold no topics.
        stop = min(self.width, config.dim)
        self._free = slice(stop - min(MAX_ACTIVITY_WIDTH, math.ceil(stop / 4)), stop)
        self.activity, self.window = None, None
        if config.activity:
            self.activity = ActivityMixer(sequences, stop - self._free.start)
        if config.window_weight:
            self.window = WindowLoss(stop - self._free.start, len(HORIZONS), self._sources)
        # Their forecasts come just before those dimensions.
        count, self.popular = min(config.popular_items or 0, self._free.start), None
        self._written = slice(self._free.start - count, stop)
        if count:
            self.popular = PopularItems(count, self.width, stop - self._free.start)
        if config.topics:
            marks = open_topic_paths(self, torch.arange(config.table_width) < config.topics)
            self.update_fractions = {
                name: torch.where(mark, config.topic_rate, 1.0) for name, mark in marks.items()
            }

    @abstractmethod
    def pooled(self, batch: Batch) -> Tensor:
        """[B, width]: the vector as its paper has it."""

    def embed(self, batch: Batch) -> Tensor:
        return self.mixed(self.pooled(batch), batch)

    def visible(self, batch: Batch) -> Batch:
        """The events that the shared parts may read."""
        return batch

    def counted(self, batch: Batch) -> Batch:
        """The sequences whose events are counted."""
        return self.visible(batch)

    def mixed(self, pooled: Tensor, batch: Batch) -> Tensor:
        if not self.activity and not self.popular:
            return pooled
        scaled, written = self.for_heads(pooled), self._written
        found = scaled[:, self._free]
        if self.activity:
            found = self.activity(self.counted(batch), found).to(pooled)
        if self.popular:
            found = torch.cat(
                [self.popular(self.visible(batch), scaled, found).to(pooled), found], dim=1
            )
        if self.standardise:
            found = self.standardise.mean[written] + found * self.standardise.std[written]
        return torch.cat([pooled[:, : written.start], found, pooled[:, written.stop :]], dim=1)

    def rate_factor(self, parameter: str) -> float:
        is_shared = parameter.startswith(("activity.", "window.", "popular."))
        return SHARED_RATE if is_shared else 1.0

    def for_heads(self, vectors: Tensor) -> Tensor:
        return self.standardise(vectors) if self.standardise else vectors

    def has_window(self, batch: Batch) -> bool:
        return self.window is not None and "window_counts" in batch.metadata

    def window_losses(self, vectors: Tensor, batch: Batch) -> dict[str, Tensor]:
        if not self.window or not self.has_window(batch):
            return {}
        scaled, truth = self.for_heads(vectors), batch.metadata
        loss = self.window(scaled[:, self._free], truth["window_counts"], truth["is_observed"])
        if self.popular:
            logits = scaled[:, self._written.start : self._free.start].float()
            is_observed = truth["is_observed"][:, ITEM_WINDOW]
            loss = loss + self.popular.loss(logits, truth["window_items"], is_observed)
        return {"window": self.config.window_weight * loss}

    @torch.no_grad()
    def prepare(self, sampler: Sampler, event_index: EventIndex) -> None:
        config, history = self.config, event_index.history
        if config.topics:
            # What held-out users did after a cut must not be in the embeddings that predict it.
            held_out = sampler.history[sampler.held_out(config.validation_share, config.seed)]
            history = history[(history.lengths > 0) & ~np.isin(history.starts, held_out.starts)]
            vectors = topic_vectors(history, event_index, self._names, config.topics)
            for table in (part for part in self.modules() if isinstance(part, CodeEmbedding)):
                start_table(table, vectors)
        if self.popular and isinstance(sampler, WindowSampler) and self.popular.codes.max() < 0:
            users = np.flatnonzero(~sampler.held_out(config.validation_share, config.seed))
            codes = sampler.popular_items(users)[: len(self.popular.codes)]
            self.popular.codes[: len(codes)] = torch.from_numpy(codes)
        if self.standardise and not self.standardise.mean.any():  # unless it was carried over
            self.standardise.fit(torch.cat([*map(self.eval().pooled, self._sample(sampler))]))
        if self.activity and not self.activity.standardise.mean.any():
            counts = [activity_counts(self.counted(batch)) for batch in self._sample(sampler)]
            self.activity.standardise.fit(torch.cat(counts))

    def _sample(self, sampler: Sampler) -> Iterator[Batch]:
        rng = np.random.default_rng(0)
        plans = sampler.epoch(rng.permutation(len(sampler.history))[:SCALING_USERS], 64, rng)
        return (sampler.batch(plan, self.view, rng) for plan in plans[: SCALING_USERS // 64])

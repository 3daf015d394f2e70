"""The settings of `forecast`."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from habitus.history.cutoff_sampler import HORIZONS, CutoffSampler, extent
from habitus.history.event_index import EventIndex
from habitus.history.sampler import Sampler
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.methods.base import Config
from habitus.methods.forecast.decayed_counts import commonest_event_types


class ForecastConfig(Config):
    learning_rate: PositiveFloat = 3e-3
    averaging: float = Field(default=0.99, ge=0, lt=1)
    length: int = Field(default=8192, gt=0, le=1 << 20)
    hidden: int = Field(default=256, gt=0, le=8192)
    dim: int = Field(default=64, gt=0, le=4096)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    taste_dropout: float = Field(default=0.5, ge=0, lt=1)  # of the topic features
    topics: int = Field(default=64, ge=0, le=72)
    watched: int = Field(default=48, ge=0)  # items whose forecasts are in the vector
    candidates: PositiveInt = 384  # the items, and the categories, that each step ranks
    most_items: PositiveInt = 32_768
    most_categories: PositiveInt = 1024
    # Left to the log.
    span_days: float | None = Field(default=None, gt=0, le=1e7)
    value_unit: float | None = Field(default=None, ge=0)
    kinds: list[list[int]] | None = None  # the event types: source and action codes
    first_sizes: list[int] | None = None  # of the vocabulary's items and categories

    def fitted(self, history: HistoryWindow, vocabulary: Vocabulary) -> Self:
        start, end = extent(history)
        values = np.abs(history.store.column("value")[history.sample_rows()])
        unit = float(np.median(values[values > 0])) if (values > 0).any() else 0.0
        found = {
            "span_days": (end - start) / DAY,
            "value_unit": unit,
            "kinds": commonest_event_types(vocabulary),
            "first_sizes": [vocabulary.size("item"), vocabulary.size("category")],
        }
        return self.model_copy(update={k: v for k, v in found.items() if getattr(self, k) is None})

    def default_examples(self, events: int) -> int:
        """A larger log has more to teach before the network starts to memorise its users."""
        return int(np.clip(events / 14, 200_000, 800_000))

    def sampler(self, history: HistoryWindow, event_index: EventIndex) -> Sampler:
        assert self.span_days
        return CutoffSampler(history, event_index, self.cuts, HORIZONS[0] * self.span_days)

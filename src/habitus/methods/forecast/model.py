"""forecast: counted features, and a network that forecasts from them what a user does next.

Shapes: B examples, N events, H horizons, M items, d = `dim`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.batch import Batch
from habitus.history.event_index import EventIndex
from habitus.history.sampler import Sampler
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.instants import DAY, format_days
from habitus.methods.base import Config, Dimensions, Method, Question
from habitus.methods.forecast.decayed_counts import (
    DecayedCounts,
    Events,
    commonest_kinds,
    signed_log,
)
from habitus.methods.forecast.sampler import CutoffSampler, extent
from habitus.methods.forecast.scorer import ItemLogits, RepeatAwareScorer, ranking_loss, who_uses
from habitus.methods.forecast.topic_features import TopicFeatures
from habitus.methods.forecast.view import FullHistoryView
from habitus.nn.distributed import all_gather
from habitus.nn.ragged import segment_sum, sum_each
from habitus.nn.transfer import carry_in_place
from habitus.nn.transformer import Dropout

HORIZONS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4)  # shares of the log's span
SHOWN_HORIZONS, NAME_HORIZONS = (1, 3, 4), (1, 2, 2, 3, 3, 4)
WHETHER = ("any event", "the busiest fifth")
HOW_MUCH = ("events", "active days", "new items", "value")  # the first of the tallies' channels
NAMES_PER_STEP, WIDEST, SHOWN_KINDS = 384, 256, 6
SCALING_BATCHES = 24


class ForecastConfig(Config):
    learning_rate: PositiveFloat = 3e-3
    averaging: float = Field(default=0.99, ge=0, lt=1)
    length: int = Field(default=8192, gt=0, le=1 << 20)
    hidden: int = Field(default=256, gt=0, le=8192)
    dim: int = Field(default=64, gt=0, le=4096)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    taste_dropout: float = Field(default=0.5, ge=0, lt=1)
    topics: int = Field(default=64, ge=0, le=72)
    watched: int = Field(default=48, ge=0)
    most_items: PositiveInt = 32_768
    most_categories: PositiveInt = 1024
    # Left to the log.
    span_days: float | None = Field(default=None, gt=0, le=1e7)
    value_unit: float | None = Field(default=None, ge=0)
    kinds: list[list[int]] | None = None  # source and action codes
    first_sizes: list[int] | None = None  # of the vocabulary's items and categories

    def fitted(self, history: HistoryWindow, vocabulary: Vocabulary) -> Self:
        start, end = extent(history)
        values = np.abs(history.store.column("value")[history.sample_rows()])
        unit = float(np.median(values[values > 0])) if (values > 0).any() else 0.0
        found = {
            "span_days": (end - start) / DAY,
            "value_unit": unit,
            "kinds": commonest_kinds(vocabulary),
            "first_sizes": [vocabulary.size("item"), vocabulary.size("category")],
        }
        return self.model_copy(update={k: v for k, v in found.items() if getattr(self, k) is None})

    def default_examples(self, events: int) -> int:
        """A larger log has more to teach before the network starts to memorise its users."""
        return int(np.clip(events / 14, 200_000, 800_000))

    def sampler(self, history: HistoryWindow, event_index: EventIndex) -> Sampler:
        assert self.span_days
        return CutoffSampler(history, event_index, self.cuts, HORIZONS[0] * self.span_days)


class Items(NamedTuple):
    """M items, as the network sees them. One without a row of its own has row 0."""

    rows: Tensor
    categories: Tensor
    kinds: Tensor
    traits: Tensor  # [M, topics + 1]


class State(NamedTuple):
    events: Events
    counted: Tensor  # [B, ...]: the tallies and tastes that go in the vector
    user: Tensor  # [B, d]
    activity: Tensor  # [B, H, whether + how much + kinds]


class Forecast(Method):
    name = "forecast"
    description = "Counts and topics, with learned forecasts of activity and of who uses what."
    config_type = ForecastConfig
    top = ("activity.", "user.")
    has_named_axes = True

    horizons: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, config: ForecastConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        assert config.span_days and config.kinds and config.first_sizes, "not fitted"
        span, hidden, dim = config.span_days, config.hidden, config.dim
        self.view = FullHistoryView(config.length, HORIZONS[-1] * span)
        self.register_buffer("horizons", span * torch.tensor(HORIZONS), persistent=False)
        self.tallies = DecayedCounts(config.kinds, vocabulary, span, config.value_unit or 0)
        self.shown_kinds = min(SHOWN_KINDS, self.tallies.kinds - 1) * (self.tallies.kinds > 2)
        self.shown = len(WHETHER) + len(HOW_MUCH) - (not config.value_unit)
        taken = len(self.tallies.names) + len(SHOWN_HORIZONS) * self.shown + self.shown_kinds
        self.tastes = TopicFeatures(
            vocabulary, (config.most_items, config.most_categories), config.first_sizes,
            config.topics, config.watched, room=WIDEST - taken,
        )  # fmt: skip
        self.width = taken + self.tastes.width + len(self.tastes.watched)

        inputs = self.tallies.width + self.tastes.width
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.dropout, self.taste_dropout = Dropout(config.dropout), Dropout(config.taste_dropout)
        self.first = nn.Linear(inputs, hidden)
        self.block = nn.Sequential(
            nn.LayerNorm(hidden), nn.Linear(hidden, hidden), nn.SiLU(), Dropout(config.dropout),
            nn.Linear(hidden, hidden),
        )  # fmt: skip
        self.user = nn.Linear(hidden, dim)
        outputs = len(WHETHER) + len(HOW_MUCH) + self.tallies.kinds
        self.activity = nn.Linear(hidden, len(HORIZONS) * outputs)
        self.category = RepeatAwareScorer(self.tastes.category_rows, dim, self.tallies)
        self.item = RepeatAwareScorer(self.tastes.item_rows, dim, self.tallies)
        self.from_traits = nn.Linear(self.tastes.lasting.width + 1, dim, bias=False)
        self.from_traits.weight.data *= 0.3
        self.cascade = nn.Parameter(torch.full((2,), 0.3))

    @torch.no_grad()
    def prepare(self, sampler: Sampler, event_index: EventIndex) -> None:
        """Finds the topics and the items to watch, and the scale of the network's inputs."""
        self.tastes.fit(map(self.tallies.events, self._latest_histories(event_index)))
        if self.mean.any():  # carried over, with weights that expect this scale
            return
        rng = np.random.default_rng(0)
        draws = sampler.epoch(rng.permutation(len(sampler.history))[:4096], 256, rng)
        batches = (sampler.batch(draw, self.view, rng) for draw in draws[:SCALING_BATCHES])
        inputs = torch.cat([self._count(self.tallies.events(batch))[0] for batch in batches])
        spread, tastes = inputs.std(0, correction=0), slice(self.tallies.width, None)
        # Rare topics are not blown up to the size of common ones.
        spread[tastes] += spread[tastes].mean()
        self.mean.copy_(inputs.mean(0))
        self.spread.copy_(spread + 0.05)

    def carry_over(self, old: "Forecast") -> None:
        carry_in_place(self, old)
        for label, uptake in {"item": self.item, "category": self.category}.items():
            uptake.table.weight[self.tastes.rows_taken_over(old.tastes, label)] = 0

    def state(self, batch: Batch) -> State:
        events = self.tallies.events(batch)
        inputs, counted = self._count(events)
        tallies, tastes = (
            ((inputs - self.mean) / self.spread)
            .clamp(-6, 6)
            .split([self.tallies.width, self.tastes.width], dim=1)
        )
        hidden = F.silu(
            self.first(torch.cat([self.dropout(tallies), self.taste_dropout(tastes / 2)], dim=1))
        )
        hidden = self.dropout(hidden + self.block(hidden))
        activity = self.activity(hidden).float().unflatten(1, (len(HORIZONS), -1))
        return State(events, counted, self.user(hidden), activity)

    def category_odds(self, state: State, rows: Tensor) -> ItemLogits:
        used = self.tastes.category_row[state.events.batch.codes["category"]]
        return self.category(state.user, state.events, used, rows, 2 * self.category.table(rows))

    def item_odds(self, state: State, items: Items, of_category: Tensor) -> ItemLogits:
        """The cascade: an item's odds build on those of its source and action, and category."""
        used = self.tastes.item_row[state.events.batch.codes["item"]]
        vectors = self.item.table(items.rows) + self.from_traits(items.traits)
        own = self.item(state.user, state.events, used, items.rows, vectors)
        of_kind = state.activity[:, len(HORIZONS) // 2, -self.tallies.kinds :][:, items.kinds]
        prior = self.cascade[0] * of_kind + self.cascade[1] * of_category * (items.categories > 0)
        return own._replace(logits=own.logits + prior)

    def odds(self, state: State, items: Items) -> ItemLogits:
        return self.item_odds(state, items, self.category_odds(state, items.categories).logits)

    def known_items(self, rows: Tensor) -> Items:
        tastes = self.tastes
        traits = tastes.traits(tastes.lasting.loadings[rows], tastes.item_users[rows])
        return Items(rows, tastes.item_category[rows], tastes.item_kind[rows], traits)

    def embed(self, batch: Batch) -> Tensor:
        state, kinds = self.state(batch), len(WHETHER) + len(HOW_MUCH) + 1
        parts = [
            state.counted,
            state.activity[:, SHOWN_HORIZONS, : self.shown].flatten(1),
            state.activity[:, SHOWN_HORIZONS[1], kinds : kinds + self.shown_kinds],
        ]
        if len(self.tastes.watched):
            # Zero where it does not apply, so that a head with few labels has less to overfit.
            rows = self.tastes.watched
            logits, is_repeat = self.odds(state, self.known_items(rows))
            for_repeats = torch.arange(len(rows), device=rows.device) < self.tastes.repeats
            parts.append(F.softplus(logits) * (is_repeat == for_repeats))
        return torch.cat(parts, dim=1)

    def dimensions(self) -> list[Dimensions]:
        within = [f"within {format_days(float(self.horizons[h]))}" for h in SHOWN_HORIZONS]
        activity = [
            f"{what} {when}" for when in within for what in (WHETHER + HOW_MUCH)[: self.shown]
        ]
        kinds = [f"{kind} {within[1]}" for kind in self.tallies.kind_names[1:][: self.shown_kinds]]
        watched = self.tastes.watched_names()
        return [
            Dimensions("tallies", False, self.tallies.names),
            *(Dimensions(part, False, names) for part, names in self.tastes.topic_names().items()),
            Dimensions("activity forecasts", True, activity + kinds),
            Dimensions("repeat forecasts", True, watched[: self.tastes.repeats]),
            Dimensions("first-use forecasts", True, watched[self.tastes.repeats :]),
        ]

    def forecaster(self, question: Question) -> Callable[[Batch], Tensor]:
        if question.codes is None:
            place = np.interp(
                np.log(question.days), self.horizons.log().cpu(), range(len(HORIZONS))
            )
            blend = (1 - (torch.arange(len(HORIZONS)) - place).abs()).clamp(min=0)[:, None].float()
            return lambda batch: -self.state(batch).activity[:, :, 0] @ blend.to(batch.ages.device)
        item = self._described(question)
        return lambda batch: (
            self.odds(self.state(batch), Items(*(x.to(batch.ages.device) for x in item))).logits
        )

    @torch.no_grad()
    def _described(self, question: Question) -> Items:
        """An item with no row of its own is known by its category and its first users."""
        assert question.codes is not None
        tastes, codes = self.tastes, question.codes
        item = self.known_items(tastes.item_row[[codes["item"]]])
        if item.rows:
            return item
        loadings = torch.zeros_like(tastes.lasting.loadings[:1])
        if question.first_users:
            loadings[0] = tastes.loadings_from(
                self.tallies.events(question.first_users.to(loadings.device))
            )
        kind = self.tallies.kind_of[[codes["source"]], [codes["action"]]]
        if not codes["source"] and tastes.item_rows:  # it has no event yet
            kind = tastes.item_kind[1:].mode().values[None]
        traits = tastes.traits(loadings, item.rows.new_tensor([question.users]))
        return Items(item.rows, tastes.category_row[[codes["category"]]], kind, traits)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.future is not None
        state, future = self.state(batch), batch.future
        is_within = -future.ages[:, None] < self.horizons
        losses = self._activity_losses(state, future, is_within, batch.metadata["days_observed"])

        soon = is_within[:, NAME_HORIZONS[int(torch.randint(len(NAME_HORIZONS), ()))]]
        (rows, item_uses), (categories, category_uses) = (
            who_uses(
                future.segment_ids[soon], row[future.codes[label][soon]], len(batch), NAMES_PER_STEP
            )
            for label, row in (
                ("item", self.tastes.item_row),
                ("category", self.tastes.category_row),
            )
        )
        items = self.known_items(rows)
        # Category 0 is always there, so that a batch with no names still has a column.
        needed, column = torch.cat([categories, items.categories, rows.new_zeros(1)]).unique(
            return_inverse=True
        )
        odds = self.category_odds(state, needed)
        asked, of_items, _ = column.split([len(categories), len(rows), 1])
        losses["category"] = (
            ranking_loss(ItemLogits(*(x[:, asked] for x in odds)), category_uses) / 2
        )
        losses["item"] = (
            ranking_loss(self.item_odds(state, items, odds.logits[:, of_items]), item_uses)
            if len(rows)
            else torch.zeros_like(losses["category"])
        )
        return losses

    def _activity_losses(
        self, state: State, future: Batch, is_within: Tensor, days_observed: Tensor
    ) -> dict[str, Tensor]:
        """A horizon that runs past the end of the log, or into a gap, is left out."""
        size, kinds, segment_ids = len(future), self.tallies.kinds, future.segment_ids
        channels, is_within = self.tallies.channels(future)[: len(HOW_MUCH)], is_within.float()
        amounts = sum_each(future, is_within, channels).transpose(1, 2)
        events = amounts[:, :, 0]
        happens = torch.stack(
            [events > 0, events > all_gather(events).quantile(0.8, dim=0)], dim=-1
        )
        by_kind = segment_sum(
            segment_ids * kinds + self.tallies.kinds_of(future), size * kinds, is_within
        )
        in_kind = by_kind.view(size, kinds, -1).transpose(1, 2) > 0

        whether, how_much, which = state.activity.split([len(WHETHER), len(HOW_MUCH), kinds], -1)
        is_closed = (self.horizons <= days_observed[:, None] * 1.0001)[:, :, None]
        scale = is_closed / (size * len(HORIZONS))
        bce = F.binary_cross_entropy_with_logits
        return {
            "whether": 2 * bce(whether, happens.float(), scale, reduction="sum"),
            "how much": (
                scale * F.smooth_l1_loss(how_much, signed_log(amounts) / 2, reduction="none")
            ).sum(),
            "source": bce(which, in_kind.float(), scale, reduction="sum") / kinds**0.5 / 2,
        }

    def _count(self, events: Events) -> tuple[Tensor, Tensor]:
        """The network's inputs, and the vector's counted dimensions."""
        tallies, (shares, shown) = self.tallies(events), self.tastes(events)
        counted = torch.cat([tallies.index_select(1, self.tallies.in_vector), shown], dim=1)
        return torch.cat([tallies, shares], dim=1), counted

    def _latest_histories(self, event_index: EventIndex) -> Iterator[Batch]:
        history = event_index.history
        end = extent(history)[1]
        history = history[np.sort(np.random.default_rng(0).permutation(len(history))[:40_000])]
        for first in range(0, len(history), 256):
            part = history[first : first + 256]
            yield self.view.inputs(event_index, part.until(np.full(len(part), end)))

"""forecast: counted features, and a network that forecasts from them what a user does next.

Shapes: B examples, N events, H horizons, E event types, M candidate items, d = `dim`.
An event type is a source and an action. slog(x) = sign(x) log(1 + |x|).

Features, which are counted and have no learned weights:

    c = slog Σ_n x_n exp(-age_n / τ)                      [B, C]        (1) `DecayedCounts`
    t = wᵀL / ‖w‖,  w_i = log(1 + uses_i) idf_i           [B, T]        (2) `TopicFeatures`

x_n is what event n adds to a count, such as 1 or its value, and τ runs over seven time scales.
c also holds recency, gaps, the time of day, counts by event type, and the `LevelFractions` of any
further columns. L is a rotated SVD of the users' TF-IDF weights; t joins three such projections of
items and one of categories.

The user tower is a residual MLP over the standardised features, clipped to ±6:

    h₀ = SiLU(W [c; t / 2]),  h = h₀ + MLP(LayerNorm(h₀))  [B, hidden]   (3) `encode`
    u = W_u h                                             [B, d]
    a = W_a h                                             [B, H, 6 + E]

At each horizon, a forecasts two yes-or-no outcomes, four amounts and which event types occur.
A repeat-aware score s(u, v) says who will use an item or a category with vector v:

    s = b₁(u) + uᵀv / 4                                   if never used  (4) `RepeatAwareScorer`
    s = b₂(u) + (u + W_r u)ᵀv / 4 + MLP(own use, u, v)    otherwise

As in CM-PTM's cascade, an item's logit builds on those of its event type and its category:

    z_k = s_category(u, 2 e_k)                            [B, M]        (5) `category_logits`
    z_i = s_item(u, e_i + W_f f_i) + w₁ a_type(i) + w₂ z_category(i)    (6) `item_logits`

e is a learned embedding, and a_type is read at the middle horizon. The side features f_i are the
item's row of L and its popularity, so an item with no embedding can be scored too.

The users of a batch share a cutoff, and the targets y are what they did after it:

    L_activity = Σ [2 BCE(a_whether, y) + Huber(a_amount, slog(y) / 2)
                    + BCE(a_type, y) / 2√E] / BH                        (7) `_activity_losses`
    L = L_activity + L_rank(z_k) / 2 + L_rank(z_i)                      (8) `losses`

The sum is over users, outputs and the horizons that the log covers. L_rank is `ranking_loss`, at
one horizon drawn for each step. The vector is at most 256 wide:

    [part of c; topics; a at three horizons; softplus(z_i) of watched items]  (9) `embed`
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.batch import Batch
from habitus.history.cutoff_sampler import HORIZONS, extent
from habitus.history.event_index import EventIndex
from habitus.history.sampler import Sampler
from habitus.history.vocabulary import Vocabulary
from habitus.instants import format_days
from habitus.methods.base import Dimensions, Method, Question
from habitus.methods.forecast.config import ForecastConfig
from habitus.methods.forecast.decayed_counts import DecayedCounts, DecayedEvents, signed_log
from habitus.methods.forecast.level_fractions import LevelFractions
from habitus.methods.forecast.scorer import (
    ItemLogits,
    RepeatAwareScorer,
    ranking_loss,
    sample_candidates,
)
from habitus.methods.forecast.topic_features import TopicFeatures, side_features
from habitus.methods.forecast.view import FullHistoryView
from habitus.nn.distributed import all_gather
from habitus.nn.ragged import segment_sum, sum_each, take
from habitus.nn.transfer import carry_in_place
from habitus.nn.transformer import Dropout

# Indices into HORIZONS: those that are in the vector, and those that (8) draws from.
VECTOR_HORIZONS, RANKING_HORIZONS = (1, 3, 4), (1, 2, 2, 3, 3, 4)
# The outputs at a horizon are these, and then the event types.
OUTCOMES = ("any event", "the busiest fifth")
AMOUNTS = ("events", "active days", "new items", "value")  # the first channels of the counts
FIRST_TYPE_OUTPUT = len(OUTCOMES) + len(AMOUNTS)
MAX_WIDTH, MAX_TYPE_FORECASTS = 256, 6
SCALING_BATCHES, SCALING_BATCH_SIZE = 24, 96
TOPIC_USERS, EXAMPLES_PER_TOPIC_USER = 40_000, 8


class Candidates(NamedTuple):
    """M items to score. One without an embedding of its own has row 0."""

    rows: Tensor  # [M]
    categories: Tensor  # [M] rows
    event_types: Tensor  # [M]
    side_features: Tensor  # [M, topics + 1]: f


class UserState(NamedTuple):
    events: DecayedEvents
    counted: Tensor  # [B, ...]: the counts and topics that go in the vector
    u: Tensor  # [B, d]
    activity: Tensor  # [B, H, 6 + E]: a


class Forecast(Method):
    name = "forecast"
    description = "Counts and topics, with learned forecasts of activity and of who uses what."
    config_type = ForecastConfig
    top = ("activity.", "user.")
    has_named_axes = True

    horizons: Tensor  # [H] days
    mean: Tensor  # [C + T] of each feature
    spread: Tensor  # [C + T]: each feature's standard deviation, smoothed

    def __init__(self, config: ForecastConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        assert config.span_days and config.kinds and config.first_sizes, "not fitted"
        span, hidden, dim = config.span_days, config.hidden, config.dim
        self.ranked = config.candidates
        # In a short run, the topics would otherwise take as long to fit as the network.
        self.topic_users = TOPIC_USERS
        if config.examples:
            self.topic_users = min(TOPIC_USERS, 1000 + config.examples // EXAMPLES_PER_TOPIC_USER)
        self.view = FullHistoryView(config.length, HORIZONS[-1] * span)
        self.register_buffer("horizons", span * torch.tensor(HORIZONS), persistent=False)

        # (1), (2) and the layout of (9). Topics and watched items get the room that is left.
        self.counts = counts = DecayedCounts(config.kinds, vocabulary, span, config.value_unit or 0)
        self.type_forecasts = min(MAX_TYPE_FORECASTS, counts.types - 1) * (counts.types > 2)
        self.horizon_forecasts = FIRST_TYPE_OUTPUT - (not config.value_unit)
        taken = len(counts.names) + len(VECTOR_HORIZONS) * self.horizon_forecasts
        self.further = LevelFractions(vocabulary.further, span)
        taken += self.type_forecasts + len(self.further.names)
        topics = TopicFeatures(
            vocabulary, (config.most_items, config.most_categories), config.first_sizes,
            config.topics, config.watched, room=MAX_WIDTH - taken,
        )  # fmt: skip
        self.add_module("tastes", topics)  # their key in a saved model
        self.width = taken + topics.width + len(topics.watched)

        # (3)
        features = counts.width + self.further.width + topics.width
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.dropout, self.topic_dropout = Dropout(config.dropout), Dropout(config.taste_dropout)
        self.first = nn.Linear(features, hidden)  # W
        self.block = nn.Sequential(
            nn.LayerNorm(hidden), nn.Linear(hidden, hidden), nn.SiLU(), Dropout(config.dropout),
            nn.Linear(hidden, hidden),
        )  # fmt: skip
        self.user = nn.Linear(hidden, dim)  # W_u
        self.activity = nn.Linear(hidden, len(HORIZONS) * (FIRST_TYPE_OUTPUT + counts.types))  # W_a

        # (4) to (6)
        self.category = RepeatAwareScorer(topics.category_rows, dim, counts)
        self.item = RepeatAwareScorer(topics.item_rows, dim, counts)
        self.from_traits = nn.Linear(topics.lasting.width + 1, dim, bias=False)  # W_f
        self.from_traits.weight.data *= 0.3
        self.cascade = nn.Parameter(torch.full((2,), 0.3))  # w₁ and w₂

    @property
    def topics(self) -> TopicFeatures:
        return cast(TopicFeatures, self.tastes)

    def features(self, events: DecayedEvents) -> tuple[Tensor, Tensor]:
        """(1) and (2): [B, C + T] for the tower, and the vector's counted dimensions."""
        c, (t, topics_in_vector) = self.counts(events), self.topics(events)
        further, further_in_vector = self.further(events)
        counted = [c.index_select(1, self.counts.in_vector), further_in_vector, topics_in_vector]
        return torch.cat([c, further, t], dim=1), torch.cat(counted, dim=1)

    def encode(self, batch: Batch) -> UserState:
        """(3)"""
        events = self.counts.decay(batch)
        features, counted = self.features(events)
        standardised = ((features - self.mean) / self.spread).clamp(-6, 6)
        c, t = standardised.split([self.counts.width + self.further.width, self.topics.width], 1)
        h = F.silu(self.first(torch.cat([self.dropout(c), self.topic_dropout(t / 2)], dim=1)))
        h = self.dropout(h + self.block(h))
        activity = self.activity(h).float().unflatten(1, (len(HORIZONS), -1))
        return UserState(events, counted, self.user(h), activity)

    def category_logits(self, state: UserState, rows: Tensor) -> ItemLogits:
        """(5), for the categories with these rows."""
        used = take(self.topics.category_row, state.events.batch.codes["category"])
        return self.category(state.u, state.events, used, rows, 2 * self.category.table(rows))

    def item_logits(
        self, state: UserState, items: Candidates, z_category: Tensor | None = None
    ) -> ItemLogits:
        """(6). Pass `z_category` [B, M] if it is already known."""
        if z_category is None:
            z_category = self.category_logits(state, items.categories).logits
        used = take(self.topics.item_row, state.events.batch.codes["item"])
        v = self.item.table(items.rows) + self.from_traits(items.side_features)
        s = self.item(state.u, state.events, used, items.rows, v)
        a_type = state.activity[:, len(HORIZONS) // 2, FIRST_TYPE_OUTPUT:]
        prior = (self.cascade[0] * a_type).index_select(1, items.event_types)
        prior = prior + z_category * (self.cascade[1] * (items.categories > 0))
        return s._replace(logits=s.logits + prior)

    def candidates(self, rows: Tensor) -> Candidates:
        topics = self.topics
        f = side_features(topics.lasting.loadings[rows], topics.item_users[rows])
        return Candidates(rows, topics.item_category[rows], topics.item_kind[rows], f)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """(8)"""
        assert batch.future is not None
        state, future = self.encode(batch), batch.future
        is_within = -future.ages[:, None] < self.horizons  # [N, H]
        losses = self._activity_losses(state, future, is_within, batch.metadata["days_observed"])

        horizon = RANKING_HORIZONS[int(torch.randint(len(RANKING_HORIZONS), ()))]
        soon = is_within[:, horizon].nonzero()[:, 0]

        def sample(field: str, row_of: Tensor) -> tuple[Tensor, Tensor]:
            used = take(row_of, take(future.codes[field], soon))
            return sample_candidates(take(future.segment_ids, soon), used, len(batch), self.ranked)

        rows, y_item = sample("item", self.topics.item_row)
        categories, y_category = sample("category", self.topics.category_row)
        items = self.candidates(rows)
        # Category 0 is always there, so that a batch with no categories still has a column.
        needed = torch.cat([categories, items.categories, rows.new_zeros(1)])
        distinct, column = needed.unique(return_inverse=True)
        z = self.category_logits(state, distinct)
        sampled, of_items, _ = column.split([len(categories), len(rows), 1])
        losses["category"] = ranking_loss(z.of_columns(sampled), y_category) / 2
        losses["item"] = torch.zeros_like(losses["category"])
        if len(rows):
            z_item = self.item_logits(state, items, z.logits.index_select(1, of_items))
            losses["item"] = ranking_loss(z_item, y_item)
        return losses

    def _activity_losses(
        self, state: UserState, future: Batch, is_within: Tensor, days_observed: Tensor
    ) -> dict[str, Tensor]:
        """(7). A horizon that runs past the end of the log, or into a gap, is censored."""
        size, types, is_within = len(future), self.counts.types, is_within.float()
        channels = self.counts.channels(future)[: len(AMOUNTS)]
        y_amount = sum_each(future, is_within, channels).transpose(1, 2)  # [B, H, 4]
        events = y_amount[:, :, 0]
        is_busy = events > all_gather(events).quantile(0.8, dim=0)
        y_whether = torch.stack([events > 0, is_busy], dim=-1)  # [B, H, 2]
        cells = future.segment_ids * types + self.counts.event_types(future)
        by_type = segment_sum(cells, size * types, is_within)
        y_type = by_type.view(size, types, -1).transpose(1, 2) > 0  # [B, H, E]

        a_whether, a_amount, a_type = state.activity.split([len(OUTCOMES), len(AMOUNTS), types], -1)
        is_observed = (self.horizons <= days_observed[:, None] * 1.0001)[:, :, None]
        weight = is_observed / (size * len(HORIZONS))
        bce = partial(F.binary_cross_entropy_with_logits, weight=weight, reduction="sum")
        huber = F.smooth_l1_loss(a_amount, signed_log(y_amount) / 2, reduction="none")
        return {
            "whether": 2 * bce(a_whether, y_whether.float()),
            "how much": (weight * huber).sum(),
            "source": bce(a_type, y_type.float()) / types**0.5 / 2,
        }

    def embed(self, batch: Batch) -> Tensor:
        """(9)"""
        state, first_type = self.encode(batch), FIRST_TYPE_OUTPUT + 1  # type 0 pools the rare ones
        parts = [
            state.counted,
            state.activity[:, VECTOR_HORIZONS, : self.horizon_forecasts].flatten(1),
            state.activity[:, VECTOR_HORIZONS[1], first_type : first_type + self.type_forecasts],
        ]
        if len(rows := self.topics.watched):
            # An item is watched for repeats or for first uses, and is zero for the other users,
            # so that a head with few labels has less to overfit.
            z, is_repeat = self.item_logits(state, self.candidates(rows))
            for_repeats = torch.arange(len(rows), device=rows.device) < self.topics.repeats
            parts.append(F.softplus(z) * (is_repeat == for_repeats))
        return torch.cat(parts, dim=1)

    def dimensions(self) -> list[Dimensions]:
        within = [f"within {format_days(float(self.horizons[h]))}" for h in VECTOR_HORIZONS]
        outputs = (OUTCOMES + AMOUNTS)[: self.horizon_forecasts]
        activity = [f"{what} {when}" for when in within for what in outputs]
        types = [f"{name} {within[1]}" for name in self.counts.type_names[1:]]
        watched = self.topics.watched_names()
        return [
            Dimensions("tallies", False, self.counts.names),
            Dimensions("further columns", False, self.further.names),
            *(Dimensions(part, False, names) for part, names in self.topics.topic_names().items()),
            Dimensions("activity forecasts", True, activity + types[: self.type_forecasts]),
            Dimensions("repeat forecasts", True, watched[: self.topics.repeats]),
            Dimensions("first-use forecasts", True, watched[self.topics.repeats :]),
        ]

    def forecaster(self, questions: Sequence[Question]) -> Callable[[Batch], Tensor]:
        about_items = [question for question in questions if question.codes]
        candidates = map(self._candidate_for, about_items)
        columns = [torch.cat(column) for column in zip(*candidates, strict=True)]

        def logits(batch: Batch) -> Tensor:
            state, device, answers = self.encode(batch), batch.ages.device, []
            if columns:  # all at once, since each pass reads every event
                items = Candidates(*(column.to(device) for column in columns))
                z_category = self.category_logits(state, items.categories).logits
                z_item = self.item_logits(state, items, z_category).logits
                pairs = zip(z_item.split(1, dim=1), z_category.split(1, dim=1), strict=True)
            for question in questions:
                if question.codes:
                    answers.append(next(pairs)[question.is_of_category])
                else:
                    answers.append(-state.activity[:, :, 0] @ self._blend(question.days).to(device))
            return torch.cat(answers, dim=1)

        return logits

    def knows_item(self, code: int) -> bool:
        return bool(self.topics.item_row[code])

    def _blend(self, days: float) -> Tensor:
        """[H, 1]: weights that interpolate between two horizons."""
        index = np.interp(np.log(days), self.horizons.log().cpu(), range(len(HORIZONS)))
        return (1 - (torch.arange(len(HORIZONS)) - index).abs()).clamp(min=0)[:, None].float()

    @torch.no_grad()
    def item_traits(self, first_users: Batch) -> list[float]:
        events = self.counts.decay(first_users.to(self.horizons.device))
        return self.topics.fold_in(events).tolist()

    @torch.no_grad()
    def _candidate_for(self, question: Question) -> Candidates:
        """Cold start: an item with no embedding is known by its category and its first users."""
        assert question.codes is not None
        topics, codes = self.topics, question.codes
        item = self.candidates(topics.item_row[[codes["item"]]])
        if item.rows:
            return item
        loadings = torch.zeros_like(topics.lasting.loadings[:1])
        if question.traits:
            loadings[0] = loadings.new_tensor(question.traits)
        event_type = self.counts.type_of[[codes["source"]], [codes["action"]]]
        if not codes["source"] and topics.item_rows:  # it has no event yet
            event_type = topics.item_kind[1:].mode().values[None]
        f = side_features(loadings, item.rows.new_tensor([question.users]))
        return Candidates(item.rows, topics.category_row[[codes["category"]]], event_type, f)

    @torch.no_grad()
    def prepare(self, sampler: Sampler, event_index: EventIndex) -> None:
        """Fits the topics, picks the items to watch, and measures the scale of the features."""
        self.topics.fit(map(self.counts.decay, self._latest_histories(event_index)))
        if self.mean.any():  # carried over, with weights that expect this scale
            return
        rng = np.random.default_rng(0)
        plans = sampler.epoch(rng.permutation(len(sampler.history))[:4096], SCALING_BATCH_SIZE, rng)
        batches = (sampler.batch(plan, self.view, rng) for plan in plans[:SCALING_BATCHES])
        features = torch.cat([self.features(self.counts.decay(batch))[0] for batch in batches])
        std = features.std(0, correction=0)
        of_topics = slice(self.counts.width + self.further.width, None)
        # Rare topics are not blown up to the size of common ones.
        std[of_topics] += std[of_topics].mean()
        self.mean.copy_(features.mean(0))
        self.spread.copy_(std + 0.05)

    def carry_over(self, old: "Forecast") -> None:
        carry_in_place(self, old)
        for field, scorer in {"item": self.item, "category": self.category}.items():
            scorer.table.weight[self.topics.rows_taken_over(old.topics, field)] = 0

    def _latest_histories(self, event_index: EventIndex) -> Iterator[Batch]:
        history = event_index.history
        end = extent(history)[1]
        history = history[
            np.sort(np.random.default_rng(0).permutation(len(history))[: self.topic_users])
        ]
        for first in range(0, len(history), 256):
            part = history[first : first + 256]
            yield self.view.inputs(event_index, part.until(np.full(len(part), end)))

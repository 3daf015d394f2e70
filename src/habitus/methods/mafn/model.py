"""MAFN: short-term, long-term and fused interests from app usage (IJCAI 2024, paper 612).

Shapes: B examples, N events in a sequence of all of them, d = `dim`.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.action_roles import INSTALL, LAUNCH, ROLES, UNINSTALL
from habitus.history.batch import Batch
from habitus.history.usage_view import CHANGES, COUNTED, LAUNCHES, RETENTION
from habitus.history.vocabulary import Vocabulary
from habitus.methods.mafn.codebook import Codebook
from habitus.methods.mafn.config import MAFNConfig
from habitus.methods.network import Network
from habitus.nn.bags import unit_sum
from habitus.nn.embeddings import CodeEmbedding
from habitus.nn.losses.contrastive import info_nce
from habitus.nn.losses.items import ItemCounts, ItemScorer
from habitus.nn.losses.repeats import RepeatMixture, Used
from habitus.nn.pooling import mean_state
from habitus.nn.ragged import segment_sum
from habitus.nn.tokens import AGES, age_code, hide_items, item_codes, random_mask
from habitus.nn.topic_path import TopicPath, through

TEMPERATURE, IN_BATCH_NEGATIVES, MASK_PROBABILITY = 0.1, 31, 0.15
# The default first stage: this fraction of an epoch or of `minutes`, and at most these examples.
FIRST_STAGE_FRACTION, FIRST_STAGE_EXAMPLES = 0.8, 50_000


class Interest(NamedTuple):
    vector: Tensor  # [B, d]: e_S or e_L
    events: Batch  # what it was made from
    states: Tensor  # [N, d], or none where nothing needs them
    is_masked: Tensor  # [N]


class Fusion(nn.Module):
    """The interest fusion module, or one of Table 4's stand-ins: from each e_I to its ê_I."""

    def __init__(self, config: MAFNConfig, interests: int) -> None:
        super().__init__()
        self.variant, dim = config.fusion, config.dim
        # Each f_I starts as the identity, so the vector is of use before the second stage too.
        self.f = nn.Parameter(torch.eye(dim).repeat(interests, 1, 1))
        self.f_bias = nn.Parameter(torch.zeros(interests, 1, dim))
        self.codebook = None
        self.score: nn.Module
        if self.variant in ("codebook", "quantised"):
            self.codebook = Codebook(config.codebook_size, dim)
        elif self.variant == "attention":
            self.score = nn.Sequential(nn.Linear(dim, dim), nn.Tanh(), nn.Linear(dim, 8))
        elif self.variant == "gate":
            self.score = nn.Linear(interests * dim, dim)

    def forward(self, e: Tensor) -> Tensor:
        """[I, B, d] to the same."""
        projected = e @ self.f + self.f_bias
        if self.codebook:
            nearest = self.codebook(e.flatten(0, 1)).view_as(e)
            is_quantised = self.variant == "quantised"  # with a straight-through gradient
            return projected + (nearest - projected.detach() if is_quantised else nearest)
        if self.variant == "attention":  # each of 8 heads shares out its dimensions
            weights = self.score(e).softmax(0)
            return projected * weights[..., torch.arange(e.shape[-1], device=e.device) % 8]
        if self.variant == "gate":
            gate = self.score(torch.cat(list(e), dim=1)).sigmoid()
            return projected * torch.stack([gate, 1 - gate])[: len(e)]
        return projected

    def join(self, fused: Tensor) -> Tensor:
        """e_u, from [I, B, d]."""
        return torch.cat(list(fused), dim=1) if self.variant == "concat" else fused.sum(0)


class MAFN(Network):
    name = "mafn"
    description = "Short-term interests from launches, fused with long-term ones from installs."
    config_type = MAFNConfig
    top, default_tune = ("fusion.",), "top"

    config: MAFNConfig
    is_second_stage: Tensor

    def __init__(self, config: MAFNConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        assert config.positive_weight, "not fitted"
        self.positive_weight, dim = config.positive_weight, config.dim
        self.has_short, self.has_long = config.interests != "long", config.interests != "short"
        counted = config.counted_length * config.activity
        self.view = replace(config.view(vocabulary), counted_length=counted)
        interests = self.has_short + self.has_long
        self.width = dim * (interests if config.fusion == "concat" else 1)
        applies = {
            "ae": self.has_long,
            "dist": self.has_short,
            "re": self.has_long,
            "sem": self.has_long and bool(config.uninstall),
            "user": interests == 2,
        }
        self.tasks = [task for task, is_on in applies.items() if is_on]
        self.masked = {task for task in config.masked if applies[task]}

        sizes = {field: vocabulary.size(field) for field in ("item", "category", "action")}
        positions = max(config.short_length, config.long_length)
        sizes |= {"role": len(ROLES), "mask": 1, "age": AGES, "position": positions}
        self.embedding = CodeEmbedding(sizes | vocabulary.further_sizes, dim, std=0.1)
        for field in ("age", "position"):
            self.embedding.start_smooth(self.embedding.of_field(field)[None])

        self.retention_bias = nn.Parameter(torch.zeros(dim))
        if self.has_short:
            self.short_encoder, self.distribution = config.transformer(), nn.Linear(dim, dim)
        if self.has_long:
            self.long_encoder, self.decoder = config.transformer(), config.transformer()
            self.long_pool = nn.Sequential(nn.Linear(dim, dim), nn.Tanh())
            self.retain_type = nn.Parameter(0.1 * torch.randn(dim))
            half = max(1, dim // 2)
            self.autoencoder = nn.Sequential(
                nn.Linear(dim, half), nn.LeakyReLU(0.1), nn.Linear(half, dim), nn.LeakyReLU(0.1)
            )
        self.fusion = Fusion(config, interests)
        self.user_form = nn.Parameter(torch.eye(dim))  # the discriminator's W
        if "user" in self.masked:
            self.from_fused = nn.Linear(self.width, dim)
        self.scorer = {
            task: ItemScorer(vocabulary, config.negatives, bias=task != "ae")
            for task in self.tasks
            if task in ("ae", "dist", "re", *self.masked)
        }
        self.scorers = nn.ModuleDict(self.scorer)  # registers them, but hides their type
        self.register_buffer("is_second_stage", torch.tensor(False))
        self.repeats = RepeatMixture(dim) if config.repeats and self.has_short else None
        self.add_shared_parts(COUNTED + self._sources * bool(counted))

    def topic_path(self, is_topic: Tensor) -> TopicPath:
        if self.has_long:
            self.retain_type[is_topic] = 0
            yield self.retain_type, is_topic
            yield from through(cast(nn.Linear, self.long_pool[0]), is_topic, gain=0.5)
        yield self.retention_bias, is_topic
        yield self.fusion.f, is_topic

    def before_step(self, epochs: float, examples: int, time_fraction: float) -> None:
        if self.config.first_stage_epochs is not None:
            self.is_second_stage |= epochs > self.config.first_stage_epochs
        else:
            fraction = max(epochs, time_fraction)
            is_due = fraction > FIRST_STAGE_FRACTION or examples > FIRST_STAGE_EXAMPLES
            self.is_second_stage |= is_due

    def statistics(self) -> dict[str, int | float]:
        return {"codebook_entries_in_use": book.in_use} if (book := self.fusion.codebook) else {}

    def pooled(self, batch: Batch) -> Tensor:
        interests = self.interests(batch, self.retention(batch)[0], masked=set())
        return self.fusion.join(self.fusion(torch.stack([i.vector for i in interests.values()])))

    def visible(self, batch: Batch) -> Batch:
        """A removed module's events go with it."""
        if self.has_short == self.has_long:
            return batch
        return batch.where((batch.codes["role"] == LAUNCH) == self.has_short)

    def counted(self, batch: Batch) -> Batch:
        """The launches that are only counted get a sequence for each source."""
        batch = self.visible(batch)
        if batch.sequences == COUNTED:
            return batch
        users, sequence = batch.segment_ids // batch.sequences, batch.segment_ids % batch.sequences
        sequence = sequence + (sequence == COUNTED) * (batch.codes["source"] - 1).clamp(min=0)
        count = COUNTED + self._sources
        segment_ids = users * count + sequence
        lengths = segment_sum(segment_ids, batch.size * count, torch.ones_like(segment_ids))
        order = (segment_ids * 2**32 + batch.rows).argsort()
        return Batch(F.pad(lengths.cumsum(0), (1, 0)), count, {}, batch.ages[order])

    def retention(self, batch: Batch) -> tuple[Tensor, ItemCounts]:
        """r = dropout(x / ‖x‖) E + b, and x. It is the long-term side's, and goes with it."""
        installed = batch.sequence(RETENTION)
        x = ItemCounts.of(installed.segment_ids, installed.codes["item"] * self.has_long)
        vectors, dropout = self.embedding(item=x.items), self.config.dropout
        r = unit_sum(vectors, x.rows, batch.size, dropout, self.training)
        return self.retention_bias + r, x

    def interests(self, batch: Batch, r: Tensor, masked: set[str]) -> dict[str, Interest]:
        found = {}
        if self.has_short:  # SIM: e_S = mean(Transformer([r; x_1 … x_N]))
            events = batch.sequence(LAUNCHES)
            x, is_masked = self._tokens(events, "action", hide=bool(masked & {"dist", "user"}))
            first, states = self.short_encoder(r, x, events.offsets)
            found["short"] = Interest(mean_state(events, first, states), events, states, is_masked)
        if self.has_long:  # LIM: e_L = tanh(W Encoder([r + Type[retain]; y_1 … y_M])_0 + b)
            events = batch.sequence(CHANGES)
            y, is_masked = self._tokens(events, "role", hide=bool(masked - {"dist"}))
            only_first = not masked & {"re", "sem"}
            first, states = self.long_encoder(r + self.retain_type, y, events.offsets, only_first)
            found["long"] = Interest(self.long_pool(first).to(first), events, states, is_masked)
        return found

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """L = L_ae + L_dist + L_re + L_sem + L_user, the last from the second stage on."""
        r, x = self.retention(batch)
        interests = self.interests(batch, r, self.masked)
        e = torch.stack([interest.vector for interest in interests.values()])
        if self.training and self.is_second_stage and self.fusion.codebook:
            self.fusion.codebook.update(e.flatten(0, 1))

        losses = {}
        for task in self.tasks:
            if task == "user" and not self.is_second_stage:
                continue
            if task in self.masked:
                losses[f"masked {task}"] = self._masked_loss(task, interests, e)
            elif task == "ae":
                losses[task] = self.scorer[task].binary_cross_entropy(
                    self.embedding, self.autoencoder(r), x, self.positive_weight
                )
            elif task == "dist":
                losses[task] = self._distribution_loss(interests["short"].vector, batch)
            elif task == "re":
                losses[task] = self._reconstruction_loss(interests["long"])
            elif task == "sem":
                losses[task] = self._semantic_loss(interests["long"].events, batch)
            else:
                p, q = F.normalize(self.fusion(e), dim=-1)
                others = range(1, 1 + IN_BATCH_NEGATIVES)
                losses[task] = info_nce(p @ self.user_form, q, q, others, TEMPERATURE)
        if self.has_window(batch):
            vectors = self.mixed(self.fusion.join(self.fusion(e)), batch)
            losses |= self.window_losses(vectors, batch)
        return losses

    def _tokens(self, events: Batch, field: str, hide: bool) -> tuple[Tensor, Tensor]:
        """[N, d]: app + category + `field` + time + position. Also which apps are masked."""
        is_masked = torch.zeros_like(events.ages, dtype=torch.bool)
        codes = item_codes(events)
        if hide:
            is_masked = random_mask(events, MASK_PROBABILITY)
            codes = hide_items(events, is_masked)
        return self.embedding(**codes, **_when_and_how(events, field)), is_masked

    def _distribution_loss(self, e_short: Tensor, batch: Batch) -> Tensor:
        """Task 1: the KL divergence from the fraction of each app in the launches that follow."""
        assert batch.future is not None
        later = ItemCounts.of(batch.future.segment_ids, batch.future.codes["item"])
        if self.config.log_counts:
            later = later._replace(counts=later.counts.log1p())
        contexts, mixed = self.distribution(e_short), None
        if self.repeats:
            used = Used(batch.segment_ids // batch.sequences, batch.codes["item"], batch.positions)
            mixed = partial(self.repeats, contexts, used)
        return self.scorer["dist"].cross_entropy(self.embedding, contexts, later, mixed)

    def _reconstruction_loss(self, long: Interest) -> Tensor:
        """Task 2: a decoder that sees e_L, types and times names each app."""
        slots = self.embedding(**_when_and_how(long.events, "role"))
        _, decoded = self.decoder(long.vector, slots, long.events.offsets)
        items = long.events.codes["item"]
        return self.scorer["re"].item_cross_entropy(self.embedding, decoded, items)

    def _semantic_loss(self, changes: Batch, batch: Batch) -> Tensor:
        """Task 3: a user's installs are nearer to untouched apps than to anyone's uninstalls."""
        changes = changes.where(changes.codes["item"] > 0)
        installs, uninstalls = (
            changes.where(changes.codes["role"] == role) for role in (INSTALL, UNINSTALL)
        )
        sets = [installs, self.untouched(installs, batch), uninstalls]
        has_all = torch.stack([apps.offsets.diff() > 0 for apps in sets]).all(0)
        # Apps alone: their type would give the answer away.
        firsts, u = self.retain_type.expand(len(batch), -1), []
        for apps in (apps.where(has_all[apps.segment_ids]) for apps in sets):
            tokens = self.embedding(item=apps.codes["item"])
            first, _ = self.long_encoder(firsts, tokens, apps.offsets, only_first=True)
            u.append(F.normalize(self.long_pool(first[has_all]), dim=-1))
        return info_nce(u[0], u[1], u[2], range(IN_BATCH_NEGATIVES), TEMPERATURE)

    def untouched(self, installs: Batch, batch: Batch) -> Batch:
        """A random app for each install, less any that is in the user's history."""
        apps = max(1, self.embedding.sizes["item"])
        drawn = torch.randint_like(installs.segment_ids, 1, 1 + apps)
        touched = batch.segment_ids // batch.sequences << 32 | batch.codes["item"]
        is_new = ~torch.isin(installs.segment_ids << 32 | drawn, touched)
        return Batch(installs.offsets, 1, {"item": drawn}, installs.ages).where(is_new)

    def _masked_loss(self, task: str, interests: dict[str, Interest], e: Tensor) -> Tensor:
        """Table 4's stand-in for a task: masked apps, named from that task's own module."""
        if task != "user":
            _, events, states, is_masked = interests["short" if task == "dist" else "long"]
            items = events.codes["item"][is_masked]
            return self.scorer[task].item_cross_entropy(self.embedding, states[is_masked], items)
        hidden = [interest.events.where(interest.is_masked) for interest in interests.values()]
        own = ItemCounts.of(
            torch.cat([h.segment_ids for h in hidden]), torch.cat([h.codes["item"] for h in hidden])
        )
        e_u = self.fusion.join(self.fusion(e))
        return self.scorer[task].cross_entropy(self.embedding, self.from_fused(e_u), own)


def _when_and_how(events: Batch, field: str) -> dict[str, Tensor]:
    return {field: events.codes[field], "age": age_code(events.ages), "position": events.positions}

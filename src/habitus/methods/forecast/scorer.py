"""Who will use which item or category, with first uses and repeats scored apart."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.methods.forecast.decayed_counts import DecayedCounts, DecayedEvents
from habitus.nn.ragged import column_sums, segment_reduce, take

HIDDEN, SHORTEST_SCALE, NEWTON_STEPS = 32, 2, 2


class ItemLogits(NamedTuple):
    """[B, M] each. The logits lack an intercept for each candidate's first uses and repeats."""

    logits: Tensor
    is_repeat: Tensor

    def of_columns(self, columns: Tensor) -> "ItemLogits":
        return ItemLogits(*(x.index_select(1, columns) for x in self))


class RepeatAwareScorer(nn.Module):
    """Equation 4 of `model.py`, for items or for categories.

    A user's own use of a candidate is their decayed counts of it, the ages of their first and
    last use, and the last one's event type.
    """

    def __init__(self, rows: int, dim: int, counts: DecayedCounts) -> None:
        super().__init__()
        self.rows, self.log_days = rows, counts.log_days
        self.table = nn.Embedding.from_pretrained(torch.zeros(rows + 1, dim), False, sparse=True)
        self.propensity = nn.Linear(dim, 2)  # b₁ and b₂
        self.repeat_state = nn.Linear(dim, dim)  # W_r
        # The MLP's first layer is a sum over its inputs: u, v, own use and the event type.
        self.of_user, self.of_name = nn.Linear(dim, HIDDEN), nn.Linear(dim, HIDDEN)
        self.of_use = nn.Linear(len(counts.scales) - SHORTEST_SCALE + 2, HIDDEN)
        self.of_kind = nn.Parameter(torch.zeros(counts.types, HIDDEN))
        self.repeat = nn.Linear(HIDDEN, 1)

    def forward(
        self, u: Tensor, events: DecayedEvents, used: Tensor, candidates: Tensor, v: Tensor
    ) -> ItemLogits:
        """From u [B, d], the row that each event `used` [N], M candidates' rows and v [M, d]."""
        count, ages = candidates.shape[0], events.batch.ages
        columns = torch.arange(count, device=candidates.device)
        named = torch.where(candidates > 0, columns, -1)
        column_of = segment_reduce(candidates, self.rows + 1, named, "amax", -1)
        column = take(column_of, used)
        uses = (column >= 0).nonzero()[:, 0]
        cells = take(events.segment_ids, uses) * count + take(column, uses)
        lasts = segment_reduce(cells, u.shape[0] * count, uses, "amax", -1)
        is_repeat = lasts >= 0
        repeats = is_repeat.nonzero()[:, 0]

        # The MLP, on only the pairs of user and candidate that have a use.
        pairs, lasts = take(is_repeat.long().cumsum(0), cells) - 1, take(lasts, repeats)
        weights = events.weights[SHORTEST_SCALE:].index_select(1, uses)
        amounts = column_sums(pairs, repeats.shape[0], weights).log1p()
        first_ages = segment_reduce(pairs, repeats.shape[0], take(ages, uses), "amax", 0)
        days = self.log_days(torch.stack([take(ages, lasts), first_ages])) / 3
        users = take(events.segment_ids, lasts)
        hidden = (
            self.of_use(torch.cat([amounts, days]).T)
            + take(self.of_user(u), users)
            + take(self.of_name(v), repeats - users * count)
            + take(self.of_kind, take(events.event_types, lasts))
        )
        own_use = self.repeat(F.silu(hidden))[:, 0].float()

        b = self.propensity(u)
        first = torch.addmm(b[:, :1], u, v.T, alpha=0.25).float().flatten()
        again = torch.addmm(b[:, 1:], u + self.repeat_state(u), v.T, alpha=0.25).flatten()
        logits = first.scatter(0, repeats, take(again, repeats) + own_use).view(-1, count)
        # A candidate that is listed twice has its uses in one of its columns. Row 0 has none.
        same = torch.where(candidates > 0, column_of[candidates], columns)
        return ItemLogits(logits, is_repeat.view(-1, count)).of_columns(same)


def sample_candidates(
    segment_ids: Tensor, used: Tensor, size: int, limit: int
) -> tuple[Tensor, Tensor]:
    """Up to `limit` of the rows `used`, the popular ones more likely, and [B, M]: who used each."""
    pairs = (used * size + segment_ids)[used > 0].unique()
    distinct, column, users = (pairs // size).unique_consecutive(
        return_inverse=True, return_counts=True
    )
    y = torch.zeros(len(distinct) * size, dtype=torch.bool, device=used.device)
    y = y.index_fill_(0, column * size + pairs % size, True).view(-1, size)
    noise = torch.rand(len(users), device=used.device).sqrt()
    chosen = (users * noise).topk(min(limit, len(users))).indices
    return distinct[chosen], take(y, chosen).T.contiguous()


def ranking_loss(z: ItemLogits, y: Tensor) -> Tensor:
    """L_rank: cross-entropy, with an intercept for each candidate's first uses and another for
    its repeats, fitted within the batch by Newton's method.

    The users of a batch share a cutoff, so the intercept takes up how popular the candidate was
    just then. What is left to learn is which users it was, and that carries over to later times.
    First uses and repeats have half the weight each, over their count of the rarer outcome.
    """
    logits, is_repeat = z
    y, repeat = y.float(), is_repeat.float()

    def group_sums(x: Tensor) -> Tensor:
        """[B, M] to [2, M]."""
        of_repeats = (x * repeat).sum(0)
        return torch.stack([(x.sum(0) - of_repeats).clamp(min=0), of_repeats])

    def broadcast(x: Tensor) -> Tensor:
        return torch.addcmul(x[0], repeat, x[1] - x[0])

    with torch.no_grad():
        users, positives = group_sums(torch.ones_like(y)), group_sums(y)
        intercept = torch.logit((positives + 0.01) / (users + 0.02))
        intercept -= (group_sums(logits.clamp(-12, 12).exp()) / (users + 1e-6) + 1e-9).log()
        for _ in range(NEWTON_STEPS):
            p = (logits + broadcast(intercept)).sigmoid()
            step = (positives - group_sums(p)) / (group_sums(p * (1 - p)) + 1e-3)
            intercept += step.clamp(-2, 2)
        rarer = torch.minimum(positives, users - positives)
        weights = (rarer > 0) / (rarer.sum(1, keepdim=True) + 1) / 2
    return F.binary_cross_entropy_with_logits(
        logits + broadcast(intercept), y, broadcast(weights), reduction="sum"
    )

"""Who will use which name (an item or a category), with first uses and repeats apart."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.methods.forecast.decayed_counts import DecayedCounts, Events
from habitus.nn.ragged import segment_reduce, segment_sum

HIDDEN, SHORTEST_SCALE, NEWTON_STEPS = 32, 2, 2


class ItemLogits(NamedTuple):
    """[B, M] each. The log-odds are up to a constant for each name's first uses and repeats."""

    logits: Tensor
    is_repeat: Tensor


class RepeatAwareScorer(nn.Module):
    """A first use is scored by the user's state and the name's vector. A repeat also has a small
    network over that user's own use of the name: how much, how lately, since when and how."""

    def __init__(self, names: int, dim: int, tallies: DecayedCounts) -> None:
        super().__init__()
        self.names, self.log_days = names, tallies.log_days
        self.table = nn.Embedding.from_pretrained(torch.zeros(names + 1, dim), False, sparse=True)
        self.propensity, self.repeat_state = nn.Linear(dim, 2), nn.Linear(dim, dim)
        self.of_user, self.of_name = nn.Linear(dim, HIDDEN), nn.Linear(dim, HIDDEN)
        self.of_use = nn.Linear(len(tallies.scales) - SHORTEST_SCALE + 2, HIDDEN)
        self.of_kind = nn.Parameter(torch.zeros(tallies.kinds, HIDDEN))
        self.repeat = nn.Linear(HIDDEN, 1)

    def forward(
        self, state: Tensor, events: Events, used: Tensor, wanted: Tensor, vectors: Tensor
    ) -> ItemLogits:
        """From states [B, d], each event's name `used` [N], and M names with their vectors."""
        count = wanted.shape[0]
        own_place = torch.arange(count, device=wanted.device)
        places = segment_reduce(
            wanted, self.names + 1, torch.where(wanted > 0, own_place, -1), "amax", -1
        )
        column = places[used]
        rows = (column >= 0).nonzero()[:, 0]
        cells, cell_count = events.segment_ids[rows] * count + column[rows], state.shape[0] * count
        lasts = segment_reduce(cells, cell_count, rows, "amax", -1)
        is_repeat = lasts >= 0
        repeats = is_repeat.nonzero()[:, 0]
        # From here on, only the pairs of user and name that have a use.
        pairs, lasts, ages = (
            (is_repeat.long().cumsum(0) - 1)[cells],
            lasts[repeats],
            events.batch.ages,
        )
        amounts = segment_sum(pairs, repeats.shape[0], events.weights[rows, SHORTEST_SCALE:])
        first_ages = segment_reduce(pairs, repeats.shape[0], ages[rows], "amax", 0)
        days = self.log_days(torch.stack([ages[lasts], first_ages], dim=1)) / 3
        user, name = repeats // count, repeats % count
        hidden = (
            self.of_use(torch.cat([amounts.log1p(), days], dim=1))
            + self.of_user(state).index_select(0, user)
            + self.of_name(vectors).index_select(0, name)
            + self.of_kind.index_select(0, events.kinds[lasts])
        )
        own = self.repeat(F.silu(hidden))[:, 0].float()

        propensity, is_repeat = self.propensity(state), is_repeat.view(-1, count)
        first = torch.addmm(propensity[:, :1], state, vectors.T, alpha=0.25)
        again = torch.addmm(
            propensity[:, 1:], state + self.repeat_state(state), vectors.T, alpha=0.25
        )
        logits = torch.where(is_repeat, again, first).float()
        logits = logits + segment_sum(repeats, cell_count, own).view(-1, count)
        # A name that is wanted twice has its uses in one of its columns. Name 0 has none.
        same = torch.where(wanted > 0, places[wanted], own_place)
        return ItemLogits(logits.index_select(1, same), is_repeat.index_select(1, same))


def who_uses(segment_ids: Tensor, names: Tensor, size: int, most: int) -> tuple[Tensor, Tensor]:
    """Up to `most` of the names, the widely used more likely, and [B, M]: who used each."""
    pairs = (names * size + segment_ids)[names > 0].unique()
    distinct, column, users = (pairs // size).unique_consecutive(
        return_inverse=True, return_counts=True
    )
    uses = torch.zeros(size, len(distinct), dtype=torch.bool, device=names.device)
    uses[pairs % size, column] = True
    luck = torch.rand(len(users), device=names.device).sqrt()
    chosen = (users * luck).topk(min(most, len(users))).indices
    return distinct[chosen], uses[:, chosen]


def ranking_loss(odds: ItemLogits, uses: Tensor) -> Tensor:
    """Cross-entropy, once each name's first uses and its repeats have their best constant.

    The users of a batch share a moment, so the constant takes up how popular the name was just
    then. What is left to learn is which users it was, and that carries over to later times.
    """
    logits, is_repeat = odds
    uses, repeat = uses.float(), is_repeat.float()

    def by_group(x: Tensor) -> Tensor:
        of_repeats = (x * repeat).sum(0)
        return torch.stack([(x.sum(0) - of_repeats).clamp(min=0), of_repeats])

    def spread(x: Tensor) -> Tensor:
        return torch.where(is_repeat, x[1], x[0])

    with torch.no_grad():
        users, hits = by_group(torch.ones_like(uses)), by_group(uses)
        constant = torch.logit((hits + 0.01) / (users + 0.02))
        constant -= (by_group(logits.clamp(-12, 12).exp()) / (users + 1e-6) + 1e-9).log()
        for _ in range(NEWTON_STEPS):
            p = (logits + spread(constant)).sigmoid()
            constant += ((hits - by_group(p)) / (by_group(p * (1 - p)) + 1e-3)).clamp(-2, 2)
        rarer = torch.minimum(hits, users - hits)
        weights = (rarer > 0) / (rarer.sum(1, keepdim=True) + 1) / 2
    return F.binary_cross_entropy_with_logits(
        logits + spread(constant), uses, spread(weights), reduction="sum"
    )

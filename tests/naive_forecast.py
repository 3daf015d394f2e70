"""Equations 3 to 8 of `forecast`, one user and one candidate at a time, on a model's weights."""

import torch
from torch.nn import functional as F

from habitus.methods.forecast.scorer import ItemLogits, ranking_loss


def slog(x):
    return x.sign() * (1 + x.abs()).log()


def tower(net, batch):
    """Equation 3: u and a."""
    features = net.features(net.counts.decay(batch))[0]
    x = ((features - net.mean) / net.spread).clamp(-6, 6)
    x[:, net.counts.width :] /= 2
    h = F.silu(net.first(x))
    h = h + net.block(h)
    return net.user(h), net.activity(h).view(len(batch), 5, -1)


def score(net, field, batch, user, u, row, v):
    """Equation 4, and whether it is a repeat."""
    scorer, row_of = getattr(net, field), getattr(net.topics, f"{field}_row")
    uses = (batch.segment_ids == user) & (row_of[batch.codes[field]] == row) & (row > 0)
    b = scorer.propensity(u)
    if not uses.any():
        return b[0] + u @ v / 4, False
    ages, scales = batch.ages[uses], net.counts.scales
    counts = torch.stack([(-ages / scale).exp().sum() for scale in scales[2:]])
    days = (torch.stack([ages.min(), ages.max()]) / scales[0]).log1p() / 3
    last_type = net.counts.type_of[batch.codes["source"][uses][-1], batch.codes["action"][uses][-1]]
    hidden = scorer.of_use(torch.cat([counts.log1p(), days])) + scorer.of_kind[last_type]
    hidden = hidden + scorer.of_user(u) + scorer.of_name(v)
    return b[1] + (u + scorer.repeat_state(u)) @ v / 4 + scorer.repeat(F.silu(hidden))[0], True


def logits(net, batch, field, rows):
    """Equation 5 or 6, for every user and each of the rows."""
    (u, a), topics = tower(net, batch), net.topics

    def category(user, row):
        return score(net, "category", batch, user, u[user], row, 2 * net.category.table(row))

    def item(user, row):
        users = topics.item_users[row].float()
        direction = F.normalize(topics.lasting.loadings[row], dim=0) * 4 * users / (users + 10)
        f = torch.cat([direction, users.log1p()[None] / 3 - 1.5])
        v = net.item.table(row) + net.from_traits(f)
        s, is_repeat = score(net, "item", batch, user, u[user], row, v)
        s = s + net.cascade[0] * a[user, 2, 6 + topics.item_kind[row]]
        if topics.item_category[row]:
            s = s + net.cascade[1] * category(user, topics.item_category[row])[0]
        return s, is_repeat

    one = item if field == "item" else category
    z, is_repeat = zip(*(one(user, row) for user in range(len(batch)) for row in rows), strict=True)
    return ItemLogits(*(x.view(len(batch), -1) for x in (torch.stack(z), torch.tensor(is_repeat))))


def losses(net, batch, ranking_horizon):
    """Equations 7 and 8."""
    future, a, size = batch.future, tower(net, batch)[1], len(batch)
    types = net.counts.type_of[future.codes["source"], future.codes["action"]]
    channels = torch.stack(net.counts.channels(future)[:4], dim=1)
    terms = dict.fromkeys(["whether", "how much", "source"], 0)

    def within(user, h):
        return (future.segment_ids == user) & (-future.ages < net.horizons[h])

    def bce(z, y):
        return F.binary_cross_entropy_with_logits(z, torch.tensor(y).float(), reduction="sum")

    for h, horizon in enumerate(net.horizons):
        events = torch.tensor([float(within(user, h).sum()) for user in range(size)])
        for user in range(size):
            if horizon > batch.metadata["days_observed"][user]:
                continue
            own, z = within(user, h), a[user, h]
            terms["whether"] += 2 * bce(z[:2], [own.any(), events[user] > events.quantile(0.8)])
            terms["how much"] += F.huber_loss(z[2:6], slog(channels[own].sum(0)) / 2, "sum")
            occurs = [n in types[own] for n in range(net.counts.types)]
            terms["source"] += bce(z[6:], occurs) / (2 * len(occurs) ** 0.5)
    found = {name: total / (size * 5) for name, total in terms.items()}

    for field, weight in {"category": 0.5, "item": 1}.items():
        row_of = getattr(net.topics, f"{field}_row")
        used = [row_of[future.codes[field][within(user, ranking_horizon)]] for user in range(size)]
        rows = torch.cat(used).unique()
        rows = rows[rows > 0]
        y = torch.stack([torch.isin(rows, own) for own in used])
        found[field] = weight * ranking_loss(logits(net, batch, field, rows), y)
    return found

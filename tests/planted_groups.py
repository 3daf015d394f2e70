"""Simulated logs whose users are in known groups. benchmarks/segments.py uses them too."""

from typing import NamedTuple

import numpy as np
import pandas as pd

START, DAYS = pd.Timestamp("2024-01-01"), 120


class Group(NamedTuple):
    rate: float = 2  # visits a week
    taste: int = 0  # which part of the catalogue it prefers
    start: float = 0  # when it is active, as fractions of the log
    stop: float = 1
    value: float = 20
    hour: int | None = None


def tastes(count, **shared):
    return [Group(taste=taste, **shared) for taste in range(count)]


def plant(groups, users=600, items=200, purity=0.8, spread=0.25, sizes=None, seed=0):
    """The log, and each user's group. `purity` of the events follow the group's taste, and
    `spread` is the deviation of the logarithm of a user's rate."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(len(groups), users, p=sizes)
    own = pd.DataFrame(groups).astype({"hour": float}).iloc[truth]
    rates = own.rate * rng.lognormal(0, spread, users) * (own.stop - own.start) * DAYS / 7
    user = np.arange(users).repeat(rng.poisson(rates).clip(1))
    own, count = own.iloc[user].reset_index(drop=True), len(user)
    days = (own.start + (own.stop - own.start) * rng.random(count)) * DAYS
    days = (days // 1 + (own.hour + rng.normal(0, 1.5, count)) / 24).fillna(days)
    parts = own.taste.max() + 1
    part = np.where(rng.random(count) < purity, own.taste, rng.integers(parts, size=count))
    item = rng.integers(items // parts, size=count)
    log = pd.DataFrame(
        {
            "user": user,
            "time": START + pd.to_timedelta((days * 86_400).astype(int), "s"),
            "item": [f"kind{p}-{i}" for p, i in zip(part, item, strict=True)],
            "value": (own.value * rng.lognormal(0, 0.5, count)).round(2),
        }
    )
    return log, truth


LIFE_STAGES = [Group(rate=5), Group(rate=0.6), Group(rate=4, stop=0.4), Group(rate=4, start=0.8)]
# Each one's groups, and its other settings.
PLANTED = {
    "Four tastes": (tastes(4), {}),
    "Five faint tastes, and uneven activity": (tastes(5), {"purity": 0.55, "spread": 0.6}),
    "Four tastes, from 55% to 8% of users": (tastes(4), {"sizes": [0.55, 0.25, 0.12, 0.08]}),
    "Four tastes among 3,000 items": (tastes(4), {"items": 3000}),
    "Three levels of activity": ([Group(rate=rate) for rate in (0.3, 1.5, 8)], {"spread": 0.15}),
    "Three levels that overlap": ([Group(rate=rate) for rate in (0.25, 1, 4)], {}),
    "Heavy, light, lapsed and new": (LIFE_STAGES, {}),
    "Two rates by two values": ([Group(r, value=v) for r in (0.7, 4) for v in (10, 100)], {}),
    "Three tastes by two rates": (tastes(3, rate=1) + tastes(3, rate=5), {}),
    "Three times of day": ([Group(hour=hour) for hour in (8, 14, 21)], {}),
}

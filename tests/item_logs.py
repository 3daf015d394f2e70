"""Logs in which it is known how users choose items. Each runs on past `AT`."""

import numpy as np
import pandas as pd
from logs import START

DAY, DAYS = pd.Timedelta(days=1), 56
AT = START + DAYS * DAY


def _log(users, days, items, categories):
    times = START + pd.to_timedelta((np.asarray(days) * 86_400).astype(int), "s")
    return pd.DataFrame({"user": users, "time": times, "item": items, "category": categories})


def groceries(users=200):
    """Each user buys each of their own few goods at a fixed interval, and now and then another."""
    rng, rows = np.random.default_rng(0), []
    for user in range(users):
        for good, gap in zip(rng.choice(60, 6, replace=False), (4, 9, 14, 14, 21, 21), strict=True):
            rows += [(user, day + 0.5, good) for day in range(rng.integers(gap), DAYS + 7, gap)]
        rows += [(user, rng.integers(DAYS + 7) + 0.5, rng.integers(60)) for _ in range(4)]
    user, days, goods = map(np.array, zip(*rows, strict=True))
    return _log(user, days, [f"good {n}" for n in goods], [f"aisle {n % 6}" for n in goods])


def films(users=300):
    """Nobody sees a film twice. Each user keeps to the films of one genre, `user % 5`, which the
    log does not name."""
    rng = np.random.default_rng(0)
    user = np.arange(users).repeat(14)
    film = np.concatenate([rng.choice(24, 14, replace=False) for _ in range(users)])
    names = [f"film {genre}-{n}" for genre, n in zip(user % 5, film, strict=True)]
    return _log(user, rng.uniform(0, DAYS + 7, len(user)), names, "").drop(columns="category")


def news(users=300, reads=50):
    """Six articles come out every hour of the last days, and each is read for some hours. Each
    user likes one section best."""
    rng, first = np.random.default_rng(0), DAYS - 3
    articles, user = np.arange(6 * 24 * 4), np.arange(users).repeat(reads)
    hours = rng.uniform(1, 24 * 4, len(user))
    ages = hours[:, None] - articles / 6
    appeal = rng.normal(size=len(articles)) + 1.5 * (articles % 4 == user[:, None] % 4) - ages / 4
    read = (np.where(ages > 0, appeal, -np.inf) + rng.gumbel(size=ages.shape)).argmax(axis=1)
    names, sections = [f"article {n}" for n in read], [f"section {n % 4}" for n in read]
    log = _log(user, first + hours / 24, names, sections)
    return log.sort_values("time").drop_duplicates(["user", "item"])


def precision(lists, log, horizon):
    """The fraction of the listed pairs that the horizon holds."""
    future = log[(log.time >= AT) & (log.time < AT + horizon)]
    used = set(zip(future.user, future.item, strict=True))
    return np.mean([pair in used for pair in zip(lists["user"], lists["item"], strict=True)])

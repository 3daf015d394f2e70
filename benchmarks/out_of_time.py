"""Scores what was predicted at a cutoff against what happened in the next horizon.

churn       AUC    no event, of the users who had one in the last horizon
comeback    AUC    any event, of the rest
events      D²     the number of events, by the share of Poisson deviance that is explained
spend       D²     the sum of `value`, in logs where that is money
adopt       AUC    a use of an item, of those who have never used it
return      AUC    a use of an item, of those who last used it over a horizon ago
next        NDCG   a list of ten items for each user
next-new    NDCG   the same, without the items that the user has had

A contestant gives a table of `task`, `user` and `score`, and for lists also `item`.
"""

from collections import defaultdict
from functools import cached_property
from statistics import fmean

import numpy as np
import polars as pl
from by_hand import AGE, Cohort, leaders, smaller_class, with_age
from logs import SPECS
from sklearn.metrics import d2_tweedie_score, roc_auc_score

# Items are asked about at these ranks, so that not all of them are best sellers.
RANKS = (0, 1, 3, 6, 10, 16, 25, 40)
FEWEST_IN_A_CLASS = 15
LIST_TASKS = ("next", "next-new")
LIST_LENGTH = 10
LISTED_USERS = 3000  # the cohort's first


class Split:
    """A log, cut at one moment: a cohort, its `past`, and its `future` of one horizon."""

    def __init__(self, events, spec, cutoff):
        self.spec = spec
        self.cutoff = cutoff
        self.days = spec.horizon_days
        self.is_item = pl.col("source").is_in(spec.item_sources) & pl.col("item").is_not_null()
        aged = with_age(events, cutoff)
        self.history = aged.filter(AGE > 0)  # of all users
        self.cohort = Cohort(self.history, spec.recent_days)
        own = self.cohort.own(aged.filter(-self.days < AGE))
        self.past = own.filter(AGE > 0)
        self.future = own.filter(AGE <= 0)

    def column(self, events, aggregate, missing=0):
        return self.cohort.summarise(events, aggregate, missing=missing)[:, 0]

    def outcome(self, task):
        """Who in the cohort is asked about, and the true answers for them."""
        family, _, item = task.partition(":")
        is_relevant = pl.col("item") == item if item else True
        idle = self.column(self.past.filter(is_relevant), AGE.min(), missing=np.nan)
        amount = pl.col("value").sum().clip(0) if family == "spend" else pl.len()
        truth = self.column(self.future.filter(is_relevant), amount)
        match family:
            case "events" | "spend":
                return np.full(len(truth), True), truth
            case "churn":
                among = idle <= self.days
                return among, truth[among] == 0
            case "adopt":
                among = np.isnan(idle)
            case "comeback" | "return":
                among = idle > self.days
        return among, truth[among] > 0

    def score(self, task, table):
        if task in LIST_TASKS:
            return self.ndcg(task, table)
        among, truth = self.outcome(task)
        scores = self.scores_in(table)[among]
        if truth.dtype == bool:
            return roc_auc_score(truth, scores)
        return d2_tweedie_score(truth, np.maximum(scores, 1e-3), power=1)

    def scores_in(self, table):
        """In the cohort's order. A user who is left out gets the lowest score."""
        lowest = min(table["score"].min(), 0)
        return self.column(self.cohort.own(table), pl.col("score").first(), missing=lowest)

    def ndcg(self, task, lists):
        """The mean over the listed users who went on to have an item that counts."""
        pair = ["user", "item"]
        wanted = self.future.filter(self.is_item, pl.col("row") < LISTED_USERS).unique(pair)
        if task == "next-new":
            wanted = wanted.join(self.past, on=pair, how="anti")
        lists = lists.cast({"item": pl.String}).unique(pair).sort("score", "item", descending=True)
        lists = lists.select(*pair, place=pl.col("item").cum_count().over("user"))

        def gain(place):
            return (1 / np.log2(place + 1)).filter(place <= LIST_LENGTH).sum()

        ratio = gain(pl.col("place")) / gain(pl.int_range(pl.len()) + 1)
        found = wanted.join(lists, on=pair, how="left").group_by("user").agg(ndcg=ratio)
        return found["ndcg"].mean()


class Contest(Split):
    """The log in DATA/<log>, at its cutoff or `back` horizons before, with its tasks."""

    def __init__(self, folder, back=0, spec=None):
        spec = spec or SPECS[folder.name]
        events = pl.read_parquet(folder / "events.parquet")
        super().__init__(events, spec, spec.cutoff_before(back))
        self.item_uses = self.history.filter(self.is_item)

    def earlier(self, horizons):
        """The split so many horizons ago, which knows nothing from this one's cutoff on."""
        return Split(self.history, self.spec, self.cutoff - horizons * self.spec.horizon)

    @cached_property
    def tasks(self):
        """All but the lists. Items are ranked by their adopters or returners of late."""
        tasks = ["churn", "comeback", "events", *(["spend"] if self.spec.has_money else [])]
        is_old = self.days < AGE
        pairs = self.item_uses.group_by("item", "user").agg(
            AGE.min(), before=AGE.filter(is_old).min()
        )
        before = pl.col("before")
        for family, did in {"adopt": before.is_null(), "return": before > 2 * self.days}.items():
            if family in self.spec.families:
                items = leaders(pairs.filter(~is_old, did)["item"].value_counts(), "count", "item")
                tasks += [f"{family}:{item}" for rank, item in enumerate(items) if rank in RANKS]
        truths = {task: self.outcome(task)[1] for task in tasks}
        return [
            task
            for task, truth in truths.items()
            if truth.dtype != bool or smaller_class(truth) >= FEWEST_IN_A_CLASS
        ]

    def write_question(self, folder):
        """Writes the history and the cohort. Returns Habitus's arguments, the history first."""
        history, users = folder / "log.parquet", folder / "users.parquet"
        self.history.drop("age").write_parquet(history)
        pl.DataFrame({"user": self.cohort.users}).write_parquet(users)
        when = "--at", self.cutoff.isoformat(), "--horizon", f"{self.days}d"
        return [history, *when, "--users", users]

    def read_answers(self, file):
        return pl.read_parquet(file).cast({"user": self.history.schema["user"]})

    def by_family(self, table, measure=None):
        """The mean score in each family of the table's tasks, or the mean of another measure."""
        found = defaultdict(list)
        for (task,), rows in table.group_by("task", maintain_order=True):
            found[task.partition(":")[0]].append((measure or self.score)(task, rows))
        return {family: fmean(figures) for family, figures in found.items()}

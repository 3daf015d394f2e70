"""What Habitus has to beat out of time: a rule of thumb, and a careful analyst.

Each function takes an `out_of_time.Contest`, reads only its history, and gives a table to score.
"""

from itertools import product

import numpy as np
import polars as pl
from by_hand import AGE, boost, leaders, widest_reach
from out_of_time import LIST_LENGTH, LIST_TASKS, LISTED_USERS
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import normalize

CANDIDATES = 3000
EARLIER_CUTOFFS = 4
SMALLEST_COHORT = 100
TOPICS = 32
LEVELS = {"item": 100, "category": 60}  # and 24 of any other text column
EASE_PENALTY = 300
BLEND_WEIGHTS = (0, 0.1, 0.3, 1, 3, 10)
OWN_WEIGHTS = {"next": (-100, 0, 0.3, 1, 3, 10), "next-new": (0,)}  # -100 rules out repeats


def faded(split, horizons, age=AGE):
    """A weight that falls by a factor of e in so many horizons."""
    return (-age / (horizons * split.days)).exp()


def candidates(contest):
    """The items with the most users of late, and how many that is."""
    users = contest.item_uses.group_by("user", "item").agg(reach=faded(contest, 1, AGE.min()))
    # Rounded, as the order of a sum would otherwise break ties.
    items = users.group_by("item").agg(pl.col("reach").sum().round(6))
    names = leaders(items, "reach", "item").head(CANDIDATES)
    return names, items["reach"].top_k(CANDIDATES).sort(descending=True).to_numpy()


def by_item(split, items, aggregate):
    cells = split.cohort.cells(split.past, "item", items, aggregate)
    return sparse.csr_array(cells, shape=(len(split.cohort), len(items)))


def as_table(contest, answer):
    return pl.concat(
        pl.DataFrame({"task": task, "user": contest.cohort.users, "score": answer(task)})
        for task in contest.tasks
    )


def as_lists(split, task, items, scores):
    """From a score for each listed user and each candidate."""
    if task == "next-new":
        scores = scores - 1e6 * by_item(split, items, pl.lit(1))[:LISTED_USERS].toarray()
    columns = np.argpartition(-scores, LIST_LENGTH)[:, :LIST_LENGTH].ravel()
    rows = np.arange(len(columns)) // LIST_LENGTH
    users = split.cohort.users[rows]
    return pl.DataFrame(
        {"task": task, "user": users, "item": items[columns], "score": scores[rows, columns]}
    )


def rule_of_thumb(split, task):
    """Recency for who acts, and recent rates for the rest."""
    family, _, item = task.partition(":")
    match family:
        case "churn":
            return split.column(split.past, AGE.min())
        case "comeback":
            return -split.column(split.past, AGE.min())
        case "adopt":
            return split.column(split.past, faded(split, 3).sum())
        case "return":
            return split.column(split.past.filter(item=item), faded(split, 3).sum())
    size = pl.col("value") if family == "spend" else 1
    rates = split.column(split.past, (size * faded(split, 1)).sum().clip(0))
    return 0.8 * rates + 0.2 * rates.mean()


def rule(contest):
    return as_table(contest, lambda task: rule_of_thumb(contest, task))


def rule_lists(contest):
    """Everyone's favourites, after the user's own in logs where users come back to items."""
    items, reach = candidates(contest)
    spans = contest.item_uses.group_by("user", "item").agg(AGE.max() - AGE.min())["age"]
    has_repeats = (spans > contest.days / 2).mean() > 0.02
    own = by_item(contest, items, faded(contest, 3).sum())[:LISTED_USERS].toarray()
    scores = reach / reach.max() / 100 + has_repeats * own
    return pl.concat(as_lists(contest, task, items, scores) for task in LIST_TASKS)


class Analyst:
    """LightGBM on hand-made features and an SVD, learned from the four cutoffs before."""

    def __init__(self, contest):
        self.contest = contest
        splits = (contest.earlier(n + 1) for n in range(EARLIER_CUTOFFS))
        self.lessons = [split for split in splits if len(split.cohort) >= SMALLEST_COHORT]
        columns = contest.history.drop("user", "age").head(0)
        self.numbers = columns.select(pl.selectors.numeric()).columns
        lately = contest.past.filter(3 * contest.days >= AGE)
        self.levels = {
            name: widest_reach(lately, name, LEVELS.get(name, 24))
            for name in columns.select(pl.selectors.string()).columns
        }
        self.items, _ = candidates(contest)
        self.svd = None
        if len(self.items) > TOPICS:
            self.svd = TruncatedSVD(TOPICS, random_state=0).fit(self.tastes(self.lessons[0]))
        # The present is given the number of the latest lesson.
        numbered = [*enumerate(self.lessons), (0, contest)]
        self.features = {split: self.describe(split, number) for number, split in numbered}

    def tastes(self, split):
        return normalize(by_item(split, self.items, pl.len().log1p()))

    def describe(self, split, number):
        blocks = [split.cohort.activity(split.past, split.days, self.numbers)]
        for name, levels in self.levels.items():
            of_actions = [AGE.min(), (split.days >= AGE).sum()] if name == "action" else []
            for aggregate in (pl.len(), *of_actions):
                blocks.append(split.cohort.crosstab(split.past, name, levels, aggregate))
        if self.svd:
            blocks.append(self.svd.transform(self.tastes(split)))
        return np.column_stack([*blocks, np.full(len(split.cohort), number)])

    def inputs(self, split, item):
        """For a task about an item, the use of that item and of its category are added."""
        blocks = [self.features[split]]
        if item:
            category = self.contest.item_uses.filter(item=item).item(0, "category")
            aggregates = pl.len(), AGE.min(), AGE.max(), (3 * split.days >= AGE).sum()
            for is_like in (pl.col("item") == item, pl.col("category").eq_missing(category)):
                blocks.append(split.cohort.summarise(split.past.filter(is_like), *aggregates))
        return np.hstack(blocks)

    def answer(self, task):
        item = task.partition(":")[2]
        examples, truths = [], []
        for split in self.lessons:
            among, truth = split.outcome(task)
            examples.append(self.inputs(split, item)[among])
            truths.append(truth)
        truth = np.concatenate(truths)
        if len(np.unique(truth)) < 2:
            return rule_of_thumb(self.contest, task)
        objective = "binary" if truth.dtype == bool else "tweedie"
        trees = boost(np.vstack(examples), truth, objective=objective, tweedie_variance_power=1.2)
        return trees.predict(self.inputs(self.contest, item))


def analyst(contest):
    return as_table(contest, Analyst(contest).answer)


def list_signals(split, items):
    """For listed users and candidates: their own use, EASE (Steck, 2019), and popularity."""
    has = by_item(split, items, pl.lit(1))
    identity = np.identity(len(items), np.float32)
    precision = np.linalg.inv((has.T @ has).toarray() + EASE_PENALTY * identity)
    similarity = identity - precision / np.diag(precision)
    own = by_item(split, items, faded(split, 3).sum().log1p())[:LISTED_USERS]
    popularity = by_item(split, items, faded(split, 1 / 4, AGE.min())).sum(axis=0)
    return own.toarray(), normalize(own @ similarity, "max"), popularity / popularity.max()


def analyst_lists(contest):
    """A blend of those signals, with the weights that would have been best a horizon ago."""
    items, _ = candidates(contest)
    before = contest.earlier(1)
    signals = {split: list_signals(split, items) for split in (before, contest)}

    def blend(split, task, weights):
        own, similar, popularity = signals[split]
        return as_lists(split, task, items, weights[0] * own + weights[1] * similar + popularity)

    def tuned(task):
        grid = product(OWN_WEIGHTS[task], BLEND_WEIGHTS)
        best = max(grid, key=lambda weights: before.ndcg(task, blend(before, task, weights)))
        return blend(contest, task, best)

    return pl.concat(map(tuned, LIST_TASKS))

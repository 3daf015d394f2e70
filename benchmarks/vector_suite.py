"""Scores user vectors by what LightGBM can tell from them.

Vectors are made from the events before a log's cutoff. Each task is a question with a yes or a no
for each user, and is scored by AUC, in three folds of users. The families of tasks are:

active      any event in the next horizon
heavy       more events in it than four users in five
adopt       a first use of an item, for the eight items that the most users take up
return      a use of an item last used over a horizon ago, for the eight most returned to
attribute   a column of users.parquet
"""

from collections import defaultdict
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import polars as pl
from by_hand import AGE, Cohort, boost, leaders, smaller_class, widest_reach, with_age
from logs import SPECS
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

FOLDS = 3
ITEMS = 8
FEWEST_IN_A_CLASS = 40
SVD_WIDTH = 64


class Task(NamedTuple):
    family: str
    name: str
    among: np.ndarray  # whether each user of the cohort takes part
    labels: np.ndarray  # for the whole cohort


class Prediction(NamedTuple):
    family: str
    name: str
    rows: np.ndarray  # positions in the cohort, to which the rest correspond
    labels: np.ndarray
    scores: np.ndarray  # each from a model that did not see that user
    folds: np.ndarray

    @property
    def auc(self):
        parts = (self.folds == fold for fold in range(FOLDS))
        return fmean(roc_auc_score(self.labels[part], self.scores[part]) for part in parts)


def by_family(predictions):
    """Each family's mean AUC, and the mean of those."""
    aucs = defaultdict(list)
    for prediction in predictions:
        aucs[prediction.family].append(prediction.auc)
    means = {family: fmean(each) for family, each in aucs.items()}
    return means | {"mean": fmean(means.values())}


class VectorSuite:
    """The tasks on the log in DATA/<log>. Any other log needs a `logs.Spec` of its own."""

    def __init__(self, folder, spec=None):
        self.folder = Path(folder)
        self.spec = spec or SPECS[self.folder.name]
        self.cutoff = self.spec.cutoff
        self.events_file = self.folder / "events.parquet"
        # These are plans, and hold no events.
        events = with_age(pl.scan_parquet(self.events_file), self.cutoff)
        self._past = events.filter(AGE > 0)
        self._future = events.filter(AGE.is_between(-self.spec.horizon_days, 0, closed="right"))
        self._cohort = Cohort(events, self.spec.recent_days)
        self.users = self._cohort.users

    def write_history(self, path):
        """Writes the events before the cutoff."""
        self._past.drop("age").sink_parquet(path)

    def read_vectors(self, path):
        """The cohort's rows of a file with `user` and `embedding`. A missing user has NaNs."""
        table = pl.read_parquet(path).cast({"user": pl.Series(self.users).dtype})
        table = self._cohort.own(table)
        vectors = np.stack(table["embedding"].to_numpy())
        matrix = np.full((len(self.users), vectors.shape[1]), np.nan, np.float32)
        matrix[table["row"]] = vectors
        return matrix

    def counts(self):
        """Made by hand: activity, and the use of the commonest actions, categories and items."""
        cohort, days = self._cohort, self.spec.horizon_days
        past = cohort.own(self._past).with_columns(kind=pl.format("{}:{}", "source", "action"))
        lately = past.filter(3 * days >= AGE)
        kinds = widest_reach(lately, "kind", 24)
        by_kind = [
            cohort.crosstab(past, "kind", kinds, pl.len()),
            cohort.crosstab(past, "kind", kinds, AGE.min(), missing=np.nan),
            cohort.crosstab(past, "kind", kinds, (days >= AGE).sum()),
        ]
        blocks = [cohort.activity(past, days, {"value"} & set(past.columns))]
        blocks.append(np.dstack(by_kind).reshape(len(cohort), -1))
        for column, most in {"category": 60, "item": 100}.items():
            levels = widest_reach(lately, column, most)
            blocks.append(cohort.crosstab(past, column, levels, pl.len()))
        return np.hstack(blocks)

    def svd(self):
        """A truncated SVD of everyone's TF-IDF over items. A user with no item has NaNs."""
        uses = self._past.drop_nulls("item").group_by("user", "item").len().collect()
        if uses.is_empty():
            return np.empty((len(self.users), 0), np.float32)
        users, rows = np.unique(uses["user"], return_inverse=True)
        columns = uses["item"].rank("dense").to_numpy() - 1
        table = sparse.csr_array((uses["len"].to_numpy(), (rows, columns)), dtype=float)
        svd = TruncatedSVD(min(SVD_WIDTH, table.shape[1] - 1), random_state=0)
        vectors = svd.fit_transform(TfidfTransformer(sublinear_tf=True).fit_transform(table))
        matrix = np.full((len(self.users), vectors.shape[1]), np.nan, np.float32)
        matrix[np.isin(self.users, users)] = vectors[np.isin(users, self.users)]
        return matrix

    def tasks(self):
        """Every task, even those with too few users in a class to be scored."""
        return self._tasks

    def predictions(self, matrix):
        """Out-of-fold scores for each task that can be scored."""
        matrix, found = np.asarray(matrix, np.float32), []
        if len(matrix) != len(self.users):
            raise ValueError(f"Give {len(self.users)} rows, one for each of `users`.")
        for task in self.tasks():
            rows = np.flatnonzero(task.among)
            labels = task.labels[rows]
            if smaller_class(labels) < FEWEST_IN_A_CLASS:
                continue
            scores, folds = np.empty(len(rows)), np.empty(len(rows), int)
            splits = StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(rows, labels)
            for fold, (seen, unseen) in enumerate(splits):
                trees = boost(matrix[rows[seen]], labels[seen])
                scores[unseen] = trees.predict(matrix[rows[unseen]])
                folds[unseen] = fold
            found.append(Prediction(task.family, task.name, rows, labels, scores, folds))
        return found

    def score(self, matrix):
        return by_family(self.predictions(matrix))

    @cached_property
    def _tasks(self):
        future = self._cohort.own(self._future.select("user", "source", "item"))
        volume = np.bincount(future["row"], minlength=len(self.users))
        floors = {"active": 0, "heavy": np.quantile(volume, 0.8)}
        everyone = np.full(len(self.users), True)
        tasks = [Task(name, name, everyone, volume > floor) for name, floor in floors.items()]
        tasks += self._item_tasks(future)
        asked = [task for task in tasks if task.family in self.spec.families]
        return asked + list(self._attribute_tasks())

    def _item_tasks(self, future):
        is_asked = pl.col("source").is_in(self.spec.item_sources) & pl.col("item").is_not_null()
        idle = self._past.filter(is_asked).group_by("user", "item").agg(AGE.min())
        idle = self._cohort.own(idle)
        later = future.filter(is_asked).select("row", "item").unique()
        outcomes = later.join(idle, on=["row", "item"], how="left")
        days = self.spec.horizon_days
        for family, takes_part in {"adopt": AGE.is_null(), "return": days < AGE}.items():
            positives = outcomes.filter(takes_part)
            items = leaders(positives["item"].value_counts(), "count", "item").head(ITEMS)
            asked = self._cohort.crosstab(idle, "item", items, takes_part.any(), family == "adopt")
            uses = self._cohort.crosstab(positives, "item", items, pl.len())
            for item, among, labels in zip(items, asked.T > 0, uses.T > 0, strict=True):
                yield Task(family, item, among, labels)

    def _attribute_tasks(self):
        for name, positive in self.spec.attributes.items():
            profiles = self._cohort.own(pl.scan_parquet(self.folder / "users.parquet"))
            answer = pl.col(name).is_in(positive).first().cast(float)
            answers = self._cohort.summarise(profiles, answer)[:, 0]
            yield Task("attribute", name, ~np.isnan(answers), answers == 1)

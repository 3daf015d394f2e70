"""Trains a head for each set of features and each seed, and scores a task's test rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from joblib import Parallel, cpu_count, delayed
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_limits

from habitus.errors import HabitusError
from habitus.evaluation.metrics import measure
from habitus.instants import format_instant
from habitus.model.trained import Model
from habitus.prediction.embeddings import Embeddings
from habitus.prediction.features import Features
from habitus.prediction.heads import fit_head
from habitus.prediction.predictor import Predictor
from habitus.tasks.base import Churn, Convert, ItemTask
from habitus.tasks.rules import simple_rule
from habitus.tasks.splits import Plan, Split
from habitus.tasks.users import UserIndex

Source = Model | Embeddings
RULE = "rule"  # its name among the sets of features
LABEL_COUNTS, CURVE_SEEDS, CURVE_TEST_ROWS = (30, 100, 300, 1000, 3000, 10_000), 3, 8000
MAX_FITS_AT_ONCE = 8  # each has a copy of its training rows
ROWS_AT_ONCE = 8192


class Sets(NamedTuple):
    """The names of the feature sets."""

    blocks: dict[str, tuple[str, ...]]  # each set's
    baseline: str  # what the user has without vectors
    alone: dict[str, str]  # for each source, its vectors alone
    together: dict[str, str]  # for each source, the baseline with its vectors

    @classmethod
    def of(cls, sources: Iterable[str], has_profile: bool, as_papers: bool) -> "Sets":
        """The papers add each method's vectors to the profile, and `as_papers` does that too."""
        sources, profile = list(sources), ("profile",) * has_profile
        baseline = "+".join((*profile, "counts"))
        blocks = {name: (name,) for name in (*profile, "counts")} | {baseline: (*profile, "counts")}
        alone, together = {}, {}
        for source in sources:
            suffix, block = f":{source}" * (len(sources) > 1 or as_papers), f"vectors:{source}"
            alone[source], together[source] = f"vectors{suffix}", f"all{suffix}"
            blocks[alone[source]] = (block,)
            if as_papers and has_profile:
                blocks[f"profile+{alone[source]}"] = ("profile", block)
            blocks[together[source]] = (*profile, "counts", block)
        return cls(blocks, baseline, alone, together)


@dataclass(frozen=True)
class Scored:
    plan: Plan
    scores: dict[str, list[np.ndarray]]  # for each set and seed, [test rows, 1 or classes]
    by_label_count: dict[str, dict[int, float]]  # the headline metric, for some of the sets

    @property
    def is_number(self) -> bool:
        return self.plan.task.classes is None

    def runs(self) -> Iterable[tuple[str, int, np.ndarray, np.ndarray]]:
        for name, by_seed in self.scores.items():
            for seed, (split, scores) in enumerate(zip(self.plan.splits, by_seed, strict=True)):
                yield name, seed, split.test, scores

    def metrics(self, top: int) -> list[dict[str, object]]:
        return [
            {"task": self.plan.task.name, "features": name, "seed": seed, "rows": len(test)}
            | measure(self.plan.rows.labels[test], scores, self.is_number, top)
            for name, seed, test, scores in self.runs()
        ]

    def predictions(self, people: UserIndex) -> Iterable[pa.Table]:
        """A task of several classes has a row for each, labelled 1 for the user's own."""
        task, items = self.plan.task, people.store.names("item").cast(pa.string())
        for name, seed, test, scores in self.runs():
            width = scores.shape[1]
            rows, column = self.plan.rows[test.repeat(width)], np.tile(np.arange(width), len(test))
            nothing = pa.nulls(len(rows), pa.string())
            yield pa.table({
                "task": pa.repeat(task.name, len(rows)),
                "features": pa.repeat(name, len(rows)),
                "seed": pa.repeat(seed, len(rows)),
                "user": people.ids(rows.people),
                "label": (rows.labels == column).astype(float) if width > 1 else rows.labels,
                "score": scores.ravel(),
                "at": pa.array(rows.cutoffs, pa.timestamp("us", "UTC")),
                "item": items.take(rows.items - 1) if isinstance(task, Convert) else nothing,
                "class": pa.array(task.classes).take(column) if width > 1 else nothing,
            })  # fmt: skip


def score_task(
    plan: Plan,
    features: Features,
    sources: Mapping[str, Source],
    sets: Sets,
    head: str,
    is_full: bool,
) -> Scored:
    """`is_full` adds the audience scorer and the curves by number of labels."""
    task, rows, classes = plan.task, plan.rows, len(plan.task.classes or ())
    blocks = {
        "context": features.context(task, rows),
        "profile": features.profile(task, rows),
        "counts": features.counts(task, rows, plan.train_cutoff),
        **{f"vectors:{name}": features.vectors(source, rows) for name, source in sources.items()},
    }

    for name in sources:
        for side, part in zip(("train", "test"), plan.splits[0][:2], strict=True):
            if np.isnan(blocks[f"vectors:{name}"][part, 0]).all():
                raise HabitusError(
                    f"{name} has no vector for any row that {task.name} would {side} on. Give "
                    f"vectors that were made at or before each row's cutoff, from "
                    f"{format_instant(rows.cutoffs[part].min())} on."
                )
    rule = [simple_rule(features.task_context, task, rows, blocks["context"])]

    def fit(name: str, split: Split, seed: int) -> np.ndarray:
        chosen = rule if name == RULE else [blocks[b] for b in ("context", *sets.blocks[name])]
        x, labels = _matrix(chosen, split.train), rows.labels[split.train]
        kind = "logistic" if name == RULE else head
        predict = fit_head(kind, x, labels, classes, seed, split.kept_share)
        parts = (split.test[some] for some in gen_batches(len(split.test), ROWS_AT_ONCE))
        return np.vstack([predict(_matrix(chosen, part)) for part in parts])

    runs = [(name, split, seed) for name in sets.blocks for seed, split in enumerate(plan.splits)]
    scores = {RULE: [fit(RULE, split, seed) for seed, split in enumerate(plan.splits)]}
    for (name, *_), result in zip(runs, _side_by_side(fit, runs, head), strict=True):
        scores.setdefault(name, []).append(result)

    if not is_full:
        return Scored(plan, scores, {})
    for name, source in sources.items():
        if isinstance(source, Model) and isinstance(task, ItemTask | Churn):
            ranker = Predictor(features, source, task)
            tested = np.unique(np.concatenate([split.test for split in plan.splits]))
            ranker.fit()  # once for all seeds, as `audience` has none
            ranked = ranker.score(rows[tested], ranker.forecast(rows[tested]))[:, None]
            scores[sets.alone[name].replace("vectors", "audience", 1)] = [
                ranked[np.searchsorted(tested, split.test)] for split in plan.splits
            ]

    names = [
        sets.baseline,
        *(part[s] for s in list(sources)[:1] for part in (sets.alone, sets.together)),
    ]
    runs = [(name, split, seed) for name in names for split, seed in _fewer_labels(plan)]
    results = [
        (name, len(split.train), split.test, result)
        for (name, split, _), result in zip(runs, _side_by_side(fit, runs, head), strict=True)
    ]
    for name in names:
        for split, result in zip(plan.splits, scores[name], strict=True):
            results.append((name, len(plan.splits[0].train), split.test, result))
    return Scored(plan, scores, _by_label_count(plan, results))


def _matrix(blocks: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Those rows of the blocks, joined with no second copy of them all."""
    # The first column, a constant, keeps a profile that holds only the answer from having none.
    x = np.ones((len(rows), 1 + sum(block.shape[1] for block in blocks)), np.float32)
    for some in gen_batches(len(rows), ROWS_AT_ONCE):
        np.concatenate([block[rows[some]] for block in blocks], axis=1, out=x[some, 1:])
    return x


def _by_label_count(
    plan: Plan, results: list[tuple[str, int, np.ndarray, np.ndarray]]
) -> dict[str, dict[int, float]]:
    """The mean headline metric, from each fit's set, number of labels, test rows and scores."""
    is_number = plan.task.classes is None
    found: dict[str, dict[int, list[float]]] = {}
    for name, count, test, scores in results:
        metric = measure(plan.rows.labels[test], scores, is_number, 1)["r2" if is_number else "auc"]
        found.setdefault(name, {}).setdefault(count, []).append(metric or 0)
    return {
        name: {count: float(np.mean(values)) for count, values in sorted(curve.items())}
        for name, curve in found.items()
    }


def _fewer_labels(plan: Plan) -> Iterable[tuple[Split, int]]:
    labels = plan.rows.labels
    for seed, split in enumerate(plan.splits[:CURVE_SEEDS]):
        rng = np.random.default_rng(seed)
        train, test = rng.permutation(split.train), rng.permutation(split.test)
        # The rarest labels first, so that a cut leaves both classes, and AUC is as it was.
        if len(plan.task.classes or ()) == 2 and labels[test].mean() < 0.25:
            test = test[np.argsort(-labels[test], kind="stable")]
            test = test[: max(CURVE_TEST_ROWS, 2 * int(labels[test].sum()))]
        else:
            test = test[: 2 * CURVE_TEST_ROWS]
        for count in (count for count in LABEL_COUNTS if 1.5 * count < len(train)):
            if np.ptp(labels[train[:count]]):
                yield Split(train[:count], test, split.kept_share), seed


def _side_by_side(fit: Callable[..., np.ndarray], runs: list, head: str) -> list[np.ndarray]:
    # Only LightGBM keeps no state that threads would share.
    if head != "lightgbm":
        return [fit(*run) for run in runs]
    with threadpool_limits(1):
        workers = min(cpu_count(), MAX_FITS_AT_ONCE)
        return Parallel(workers, prefer="threads")(delayed(fit)(*run) for run in runs)

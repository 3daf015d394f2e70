"""Fits a head for each set of features and each seed, and scores a task's test rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from habitus.errors import HabitusError
from habitus.evaluation.metrics import measure
from habitus.evaluation.results import MetricsRow
from habitus.instants import format_instant
from habitus.model.trained import Model
from habitus.prediction.audiences import has_audience
from habitus.prediction.features.builder import FeatureBuilder, FeatureTable
from habitus.prediction.fitting import Fit, fit_tasks
from habitus.prediction.heads import Head, LinearHead
from habitus.prediction.task_predictor import TaskPredictor
from habitus.prediction.training_set import TrainingSet
from habitus.tasks.base import Task
from habitus.tasks.splits import Split, TaskSplits

RULE = "rule"  # its name among the sets of features
SHARED_BLOCKS = ("constant", "item")  # in every other set that has a head of the user's choice
LABEL_COUNTS, CURVE_SEEDS, CURVE_TEST_ROWS = (30, 100, 300, 1000, 3000, 10_000), 3, 8000
MAX_LABELS_TO_REPEAT = 1000  # with more, one sample scores much like another
MAX_FITS_AT_ONCE = 8  # each has a copy of its training rows


class FeatureSets(NamedTuple):
    """The sets of features that are compared, by the names that the outputs give them."""

    blocks: dict[str, tuple[str, ...]]  # each set's
    baseline: str  # what the user has without vectors
    alone: dict[str, str]  # for each source, its vectors alone
    together: dict[str, str]  # for each source, the baseline with its vectors

    @classmethod
    def of(cls, sources: Iterable[str], has_profile: bool, as_papers: bool) -> "FeatureSets":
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
class TaskScores:
    plan: TaskSplits
    scores: dict[str, list[np.ndarray]]  # for each set and seed, [test rows, 1 or classes]
    by_label_count: dict[str, dict[int, float]]  # the headline metric, for some of the sets

    def runs(self) -> Iterator[tuple[str, int, np.ndarray, np.ndarray]]:
        """Each fit's set, seed, test rows and scores."""
        for name, by_seed in self.scores.items():
            for seed, (split, scores) in enumerate(zip(self.plan.splits, by_seed, strict=True)):
                yield name, seed, split.test, scores

    def is_same_for_every_seed(self, name: str) -> bool:
        runs = [
            (split.test, s) for split, s in zip(self.plan.splits, self.scores[name], strict=True)
        ]
        return all(all(map(np.array_equal, run, runs[0])) for run in runs)

    def metrics(self, top: int) -> list[MetricsRow]:
        task, labels = self.plan.task, self.plan.rows.labels
        rows: list[MetricsRow] = []
        for name, seed, test, scores in self.runs():
            run: MetricsRow = {"task": task.name, "features": name, "seed": seed, "rows": len(test)}
            rows.append(run | measure(labels[test], scores, task.is_regression, top))
        return rows

    def predictions(self) -> Iterable[pa.Table]:
        """A task of several classes has a row for each, labelled 1 for the user's own."""
        task, users = self.plan.task, self.plan.task.context.users
        items = users.store.names("item").cast(pa.string())
        for name, seed, test, scores in self.runs():
            width = scores.shape[1]
            rows, column = self.plan.rows[test.repeat(width)], np.tile(np.arange(width), len(test))
            nothing = pa.nulls(len(rows), pa.string())
            yield pa.table({
                "task": pa.repeat(task.name, len(rows)),
                "features": pa.repeat(name, len(rows)),
                "seed": pa.repeat(seed, len(rows)),
                "user": users.ids(rows.users),
                "label": (rows.labels == column).astype(float) if width > 1 else rows.labels,
                "score": scores.ravel(),
                "at": pa.array(rows.cutoffs, pa.timestamp("us", "UTC")),
                "item": items.take(rows.items - 1) if task.is_pairwise else nothing,
                "class": pa.array(task.classes).take(column) if width > 1 else nothing,
            })  # fmt: skip


def fit_audiences(tasks: Iterable[Task], features: FeatureBuilder) -> dict[str, dict[str, Fit]]:
    """By task and model, what `audience` would fit. The tasks share their features."""
    wanted = [task for task in tasks if has_audience(task)]
    found: dict[str, dict[str, Fit]] = {task.name: {} for task in wanted}
    for source, model in features.sources.items():
        if wanted and isinstance(model, Model):
            fit = fit_tasks(wanted, model, features.device)
            for task, fitted in zip(wanted, fit.tasks, strict=True):
                found[task.name][source] = replace(fit, tasks=[fitted])
    return found


def score_task(
    plan: TaskSplits,
    features: FeatureBuilder,
    sets: FeatureSets,
    head: type[Head],
    audiences: Mapping[str, Fit],
    is_full: bool,
) -> TaskScores:
    """`audiences` are the task's, by model. `is_full` adds them, and the curves by label count."""
    task, seeds = plan.task, [(split, seed) for seed, split in enumerate(plan.splits)]
    blocks = {name: (*SHARED_BLOCKS, *own) for name, own in sets.blocks.items()}
    blocks[RULE] = ("constant", "rule")
    table = features.table(task, plan.rows, chain(*blocks.values()), plan.train_cutoff)
    _check_has_vectors(plan, table, features.sources)

    trained = np.unique(np.concatenate([split.train for split in plan.splits]))

    def score_set(name: str, head: type[Head], runs: list[tuple[Split, int]]) -> list[np.ndarray]:
        make = head.maker(partial(table[trained].matrix, blocks[name]))

        def score(split: Split, seed: int) -> np.ndarray:
            own = make(seed, np.searchsorted(trained, split.train))
            training = TrainingSet.of(table[split.train], split.negative_rate)
            return TaskPredictor(task, blocks[name], own).fit(training).predict(table[split.test])

        if not head.is_thread_safe:
            return [score(*run) for run in runs]
        with threadpool_limits(1):
            workers = Parallel(min(cpu_count(), MAX_FITS_AT_ONCE), prefer="threads")
            return workers(delayed(score)(*run) for run in runs)

    curved = [sets.baseline, *list(sets.alone.values())[:1], *list(sets.together.values())[:1]]
    scores = {RULE: score_set(RULE, LinearHead, seeds)}
    fewer = list(_fewer_labels(plan)) if is_full else []
    fits: list[tuple[str, int, np.ndarray, np.ndarray]] = []
    for name in sets.blocks:
        runs = seeds + fewer * (name in curved)
        found = score_set(name, head, runs)
        scores[name] = found[: len(seeds)]
        counts = [len(plan.splits[0].train)] * len(seeds) + [len(split.train) for split, _ in fewer]
        if name in curved:
            fits += [
                (name, n, s.test, f) for n, (s, _), f in zip(counts, runs, found, strict=False)
            ]
    if not is_full:
        return TaskScores(plan, scores, {})

    for source, fit in audiences.items():
        tested = plan.tested
        audience = fit.score(plan.rows[tested], task.context, features.device)  # it has no seed
        scores[sets.alone[source].replace("vectors", "audience", 1)] = [
            audience[np.searchsorted(tested, split.test)] for split in plan.splits
        ]

    return TaskScores(plan, scores, _by_label_count(plan, fits))


def _check_has_vectors(plan: TaskSplits, table: FeatureTable, sources: Iterable[str]) -> None:
    for source in sources:
        for side, part in zip(("train", "test"), plan.splits[0][:2], strict=True):
            if np.isnan(table.blocks[f"vectors:{source}"].matrix[part, 0]).all():
                raise HabitusError(
                    f"{source} has no vector for any row that {plan.task.name} would {side} on. "
                    "Give vectors that were made at or before each row's cutoff, from "
                    f"{format_instant(plan.rows.cutoffs[part].min())} on."
                )


def _by_label_count(
    plan: TaskSplits, fits: list[tuple[str, int, np.ndarray, np.ndarray]]
) -> dict[str, dict[int, float]]:
    """The mean headline metric, from each fit's set, number of labels, test rows and scores."""
    task, headline = plan.task, plan.task.task_type.headline_metric
    found: dict[str, dict[int, list[float]]] = {}
    for name, count, test, scores in fits:
        metric = measure(plan.rows.labels[test], scores, task.is_regression, 1)[headline]
        found.setdefault(name, {}).setdefault(count, []).append(metric or 0)
    return {
        name: {count: float(np.mean(values)) for count, values in sorted(curve.items())}
        for name, curve in found.items()
    }


def _fewer_labels(plan: TaskSplits) -> Iterable[tuple[Split, int]]:
    labels = plan.rows.labels
    for seed, split in enumerate(plan.splits[:CURVE_SEEDS]):
        rng = np.random.default_rng(seed)
        train, test = rng.permutation(split.train), rng.permutation(split.test)
        # The rarest labels first, so that a cut leaves both classes, and AUC is as it was.
        if plan.task.is_binary and labels[test].mean() < 0.25:
            test = test[np.argsort(-labels[test], kind="stable")]
            test = test[: max(CURVE_TEST_ROWS, 2 * int(labels[test].sum()))]
        else:
            test = test[:CURVE_TEST_ROWS]
        for count in (count for count in LABEL_COUNTS if 1.5 * count < len(train)):
            if np.ptp(labels[train[:count]]) and (count <= MAX_LABELS_TO_REPEAT or not seed):
                yield Split(np.sort(train[:count]), test, split.negative_rate), seed

"""What a task's scores show: estimates with intervals, verdicts and curves."""

from itertools import chain
from typing import Any, cast

import numpy as np

from habitus.evaluation import bootstrap
from habitus.evaluation.metrics import Ranking, calibration_bins
from habitus.evaluation.results import Estimate, MetricsRow, SetResult, TaskResult
from habitus.evaluation.scoring import RULE, FeatureSets, TaskScores
from habitus.instants import format_instant
from habitus.tasks.base import Task
from habitus.tasks.context import TaskContext

GAIN_FRACTIONS = np.append(0, np.geomspace(0.005, 1, 48))
HISTORY_GROUPS = 4
MIN_TO_TRAIN, MIN_TO_TEST = 20, 10  # rows outside the commonest class


class _Estimates:
    """Each set's headline metric, averaged over the seeds, on the test users and on resamples."""

    def __init__(self, scored: TaskScores) -> None:
        rows, tested, task = scored.plan.rows, scored.plan.tested, scored.plan.task
        self.users, first = np.unique(rows.users[tested], return_index=True)
        self.cutoffs = rows.cutoffs[tested[first]]
        by_set: dict[str, list[bootstrap.Statistic]] = {}
        for name, _, test, scores in scored.runs():
            if name in by_set and scored.is_same_for_every_seed(name):
                continue
            users = np.searchsorted(self.users, rows.users[test])
            run = users, len(self.users), rows.labels[test], scores, task.is_regression
            by_set.setdefault(name, []).append(bootstrap.weighted(*run))
        self.statistics = {name: bootstrap.mean_of(by_seed) for name, by_seed in by_set.items()}

    def among(self, wanted: list[tuple[str, np.ndarray | None]]) -> np.ndarray:
        """[wanted, 1 + resamples], for pairs of a set and a mask of users. All share the
        resamples, so differences between them are paired."""
        everyone = np.ones((len(self.users), 1), np.float32)
        pairs = [(self.statistics[name], mask) for name, mask in wanted]
        parts = [
            [statistic(w if mask is None else w * mask[:, None]) for statistic, mask in pairs]
            for w in chain([everyone], bootstrap.resamples(len(self.users)))
        ]
        return np.hstack(parts)


def task_results(scored: TaskScores, sets: FeatureSets, metrics: list[MetricsRow]) -> TaskResult:
    plan, estimates, context = scored.plan, _Estimates(scored), scored.plan.task.context
    task, names, baseline = plan.task, list(scored.scores), sets.baseline
    candidate = next(iter(sets.together.values()), baseline)
    in_b = context.users.hash_uniform(estimates.users, "a/b") >= 0.5
    *values, arm_a, arm_b = estimates.among(
        [*((name, None) for name in names), (baseline, ~in_b), (candidate, in_b)]
    )
    draws = dict(zip(names, values, strict=True))
    gains = {name: bootstrap.estimate_first(draws[name] - draws[baseline]) for name in names}
    test, labels = plan.splits[0].test if plan.is_by_time else plan.tested, plan.rows.labels
    is_too_little = _is_too_little(task, labels[plan.splits[0].train], labels[test])

    def verdict(name: str) -> str:
        if is_too_little:
            return "too little data"
        found = _verdict(gains[name])
        is_behind = found == "gain" and draws[name][0] < draws[RULE][0]
        return "behind the simple rule" if is_behind else found

    def set_result(name: str) -> SetResult:
        runs = [run for run in metrics if run["features"] == name]
        means = {
            metric: float(np.mean([cast(float, run[metric]) for run in runs]))
            for metric, value in runs[0].items()
            if isinstance(value, float)
        }
        result = SetResult(
            estimate=bootstrap.estimate_first(draws[name]), gain=gains[name], metrics=means
        )
        if task.is_binary:
            result["recall"], result["calibration"] = _curves(scored, name)
        return result

    return {
        "task": task.name,
        "question": task.describe(),
        "metric": task.task_type.headline_metric,
        "split": "time" if plan.is_by_time else "user",
        "train_cutoff": format_instant(plan.train_cutoff),
        "test_cutoff": format_instant(plan.test_cutoff),
        "train_rows": len(plan.splits[0].train),
        "negatives_sampled": plan.splits[0].negative_rate < 1,
        "test_rows": len(test),
        "positives": int(plan.rows.labels[test].sum()) if task.is_binary else None,
        "baseline": baseline,
        "verdicts": [
            {
                "source": source,
                "verdict": verdict(name),
                "features": name,
                "gain": gains[name],
                "alone": verdict(sets.alone[source]),
                "alone_gain": gains[sets.alone[source]],
            }
            for source, name in sets.together.items()
        ],
        "sets": {name: set_result(name) for name in names},
        "shown_metrics": list(task.metrics),
        "gain_fractions": GAIN_FRACTIONS.tolist(),
        "by_label_count": {
            name: list(curve.items()) for name, curve in scored.by_label_count.items()
        },
        "by_history": _by_history(context, estimates),
        "ab_test": {
            "a": _arm(scored, baseline, estimates.users[~in_b], arm_a),
            "b": _arm(scored, candidate, estimates.users[in_b], arm_b),
            "difference": bootstrap.estimate_first(arm_b - arm_a),
        },
    }


def outside_commonest(labels: np.ndarray) -> int:
    return len(labels) - int(np.unique(labels, return_counts=True)[1].max())


def _is_too_little(task: Task, train: np.ndarray, test: np.ndarray) -> bool:
    """The intervals come from resampling the test users, and do not show a head's own luck."""
    scale = 2 if task.is_regression else 1
    return bool(
        outside_commonest(train) < scale * MIN_TO_TRAIN
        or outside_commonest(test) < scale * MIN_TO_TEST
    )


def _verdict(gain: Estimate) -> str:
    if (gain["low"] or 0) > 0:
        return "gain"
    return "loss" if (gain["high"] or 0) < 0 else "no measurable gain"


def _curves(scored: TaskScores, name: str) -> tuple[list[float], list[list[float]]]:
    runs = [(scored.plan.rows.labels[t], s[:, 0]) for n, _, t, s in scored.runs() if n == name]
    recall = np.mean([Ranking(*run).recall_in(GAIN_FRACTIONS) for run in runs], axis=0)
    calibration = calibration_bins(*map(np.concatenate, zip(*runs, strict=True)))
    return recall.round(4).tolist(), calibration[:2].tolist()


def _by_history(context: TaskContext, estimates: _Estimates) -> list[dict[str, Any]]:
    events = context.users.history(estimates.users, estimates.cutoffs).lengths
    edges = np.quantile(events, np.linspace(0, 1, HISTORY_GROUPS + 1)[1:-1], method="lower")
    group = np.searchsorted(edges, events)
    masks = group[:, None] == np.unique(group)
    values = {name: of(masks.astype(np.float32)) for name, of in estimates.statistics.items()}
    return [
        {
            "events": [int(events[mask].min()), int(events[mask].max())],
            "users": int(mask.sum()),
            "sets": {
                name: float(v[g]) if np.isfinite(v[g]) else None for name, v in values.items()
            },
        }
        for g, mask in enumerate(masks.T)
    ]


def _arm(scored: TaskScores, name: str, users: np.ndarray, values: np.ndarray) -> dict[str, Any]:
    rows, recalls = scored.plan.rows, []
    for _, _, test, scores in (run for run in scored.runs() if run[0] == name):
        in_arm = np.isin(rows.users[test], users)
        labels = rows.labels[test][in_arm]
        if scored.plan.task.is_binary and labels.any():
            recalls.append(Ranking(labels, scores[in_arm, 0]).recall_in(0.2))
    recall = float(np.mean(recalls)) if recalls else None
    return {
        "features": name,
        "users": len(users),
        "estimate": bootstrap.estimate_first(values),
        "recall_top_20": recall,
    }

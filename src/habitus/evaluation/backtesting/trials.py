"""One cutoff of a backtest: fits and scores as `predict` does, and then reads what happened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from habitus.evaluation.backtesting.cutoffs import Period
from habitus.evaluation.backtesting.results import TopUser
from habitus.evaluation.backtesting.rules import Rule, simple_rule
from habitus.model.trained import Model
from habitus.prediction.fitted_task import FittedTask
from habitus.prediction.fitting import Fit, fit_tasks
from habitus.prediction.scoring import score_users
from habitus.tasks.base import LabelTable, Task, TimedTask
from habitus.tasks.context import TaskContext
from habitus.tasks.given import GivenTask

TOP_USERS, REASONS = 10, 3


@dataclass(frozen=True)
class Trial:
    """One task at one cutoff."""

    task: Task
    fitted: FittedTask
    rows: LabelTable
    scores: np.ndarray  # [rows, 1 or classes]
    interval: tuple[np.ndarray, np.ndarray] | None
    without_forecast: np.ndarray | None  # the same fit's scores, less the pre-trained model's part
    rule: Rule
    top_users: list[TopUser]

    @property
    def name(self) -> str:
        return self.task.name

    @property
    def held(self) -> np.ndarray | None:
        """Which labels are in their intervals."""
        labels = self.rows.labels
        return self.interval and (self.interval[0] <= labels) & (labels <= self.interval[1])

    def predictions(self) -> pa.Table:
        """A task of several classes has a row for each, labelled 1 for the user's own."""
        count, width = self.scores.shape
        rows, column = self.rows[np.arange(count).repeat(width)], np.tile(np.arange(width), count)
        columns = {
            "task": pa.repeat(self.task.name, len(rows)),
            "at": pa.array(rows.cutoffs, pa.timestamp("us", "UTC")),
            "user": self.task.context.users.ids(rows.users),
            "label": 1.0 * (rows.labels == column) if width > 1 else rows.labels,
            "score": self.scores.ravel(),
            "rule": self.rule.scores.ravel(),
        }
        if self.interval:
            columns["low"], columns["high"] = self.interval
        if width > 1:
            columns["class"] = pa.array(self.task.classes).take(column)
        return pa.table(columns)


def run_trials(
    tasks: Sequence[Task], period: Period, model: Model | None, device: str | None
) -> list[Trial]:
    """The tasks' context is at the period's cutoff. One with no labels there has no trial."""
    fit = fit_tasks(tasks, model, device)
    sides = [_rows(task, fit, period) for task in tasks]
    tested = [index for index, (_, rows) in enumerate(sides) if len(rows)]
    if not tested:
        return []
    score = partial(_score_together, fit, tasks[0].context, device)
    variants = {i: [fit.tasks[i], *_variants(fit.tasks[i])] for i in tested}
    tables = iter(score([(variant, sides[i][1]) for i in tested for variant in variants[i]]))
    scored = {i: list(islice(tables, len(variants[i]))) for i in tested}
    tops = {i: _top_rows(sides[i][1], scored[i][0]) for i in tested}
    explained = score([(fit.tasks[i], tops[i]) for i in tested], REASONS)
    return [
        _trial(tasks[i], fit.tasks[i], *sides[i], scored[i], _top_users(tasks[i], tops[i], table))
        for i, table in zip(tested, explained, strict=True)
    ]


def _score_together(
    fit: Fit,
    context: TaskContext,
    device: str | None,
    asked: Sequence[tuple[FittedTask, LabelTable]],
    reasons: int = 0,
) -> list[pa.Table]:
    """Each one's rows, in their order. A user's features are computed once for them all."""
    every = LabelTable.concatenate([rows for _, rows in asked])
    cutoffs, cutoff = np.unique(every.cutoffs, return_inverse=True)
    distinct, places = np.unique(cutoff << 32 | every.users, return_inverse=True)
    wanted = np.split(places, np.cumsum([len(rows) for _, rows in asked])[:-1])
    found = score_users(
        replace(fit, tasks=[fitted for fitted, _ in asked]), context, distinct % 2**32,
        cutoffs[distinct >> 32], False, reasons, device, wanted=wanted,
    )  # fmt: skip
    return [
        each.table.take(np.searchsorted(each.table["row"], own))
        for each, own in zip(found, wanted, strict=True)
    ]


def _top_rows(rows: LabelTable, scored: pa.Table) -> LabelTable:
    return rows[np.argsort(-scored["score"].to_numpy(), kind="stable")[:TOP_USERS]]


def _rows(task: Task, fit: Fit, period: Period) -> tuple[LabelTable, LabelTable]:
    """Those that the rule may learn from, and those to test on."""
    if isinstance(task, GivenTask):
        cutoffs = task.rows.cutoffs
        is_tested = (period.cutoff <= cutoffs) & (cutoffs <= period.last)
        return task.rows[cutoffs + fit.windows.horizon <= period.cutoff], task.rows[is_tested]
    assert isinstance(task, TimedTask)
    earlier = task.context.with_windows(fit.windows).train_cutoff
    return task.label_table(earlier, fit.windows.horizon), task.label_table(period.cutoff)


def _trial(
    task: Task,
    fitted: FittedTask,
    earlier: LabelTable,
    rows: LabelTable,
    scored: Sequence[pa.Table],
    top_users: list[TopUser],
) -> Trial:
    """`scored` has the fit's own table, and then those of its `_variants`."""
    own, *others = scored
    scores, without_forecast, interval = own["score"].to_numpy()[:, None], None, None
    if others:
        without_forecast = np.column_stack([other["score"].to_numpy() for other in others])
        if len(fitted.blends) > 1:
            scores, without_forecast = without_forecast / without_forecast.sum(1)[:, None], None
    if "low" in own.column_names:
        interval = own["low"].to_numpy(), own["high"].to_numpy()
    rule = simple_rule(task, earlier, rows)
    return Trial(task, fitted, rows, scores, interval, without_forecast, rule, top_users)


def _variants(fitted: FittedTask) -> list[FittedTask]:
    """Parts of the same fit: each class against the rest, or else all but the forecast."""
    blends = fitted.blends
    if len(blends) == 1:
        if "forecast" not in (weights := blends[0].weights):
            return []
        blends = [blends[0].model_copy(update={"weights": weights | {"forecast": 0}})]
    return [fitted.model_copy(update={"blends": [blend]}) for blend in blends]


def _top_users(task: Task, rows: LabelTable, explained: pa.Table) -> list[TopUser]:
    keys = task.context.users.keys.take(rows.users).to_pylist()
    return [
        {
            "user": key,
            "score": found["score"],
            "predicted_class": found.get("class"),
            "outcome": label if task.is_regression else task.classes[int(label)],
            "reasons": [text for n, text in found.items() if n.startswith("reason_") and text],
        }
        for key, label, found in zip(keys, rows.labels.tolist(), explained.to_pylist(), strict=True)
    ]

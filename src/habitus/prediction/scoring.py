"""A fit's table of scores for some users, a part at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from habitus.instants import DAY
from habitus.prediction.drift import drifted
from habitus.prediction.features.builder import FeatureTable
from habitus.prediction.fitted_task import FittedTask, is_eligible
from habitus.prediction.fitting import Fit
from habitus.prediction.phrases import Wording
from habitus.progress import progress_bar
from habitus.tasks.base import LabelTable
from habitus.tasks.context import TaskContext

ROWS_AT_ONCE, DRIFT_USERS = 20_000, 2000


class TaskScores(NamedTuple):
    table: pa.Table  # `row`, among those asked for; `eligible`, `score`, and so on
    drift: dict[str, float]


def score_users(
    fit: Fit,
    context: TaskContext,
    users: np.ndarray,
    cutoffs: np.ndarray,
    only_eligible: bool,
    reasons: int = 0,
    device: str | None = None,
) -> list[TaskScores]:
    """For each task. `users` are indices in the context's `UserIndex`."""
    features = fit.features(context, device)
    tasks = [fitted.task_in(features.context) for fitted in fit.tasks]
    tables: list[list[pa.Table]] = [[] for _ in tasks]
    samples: list[list[np.ndarray]] = [[] for _ in tasks]
    step = 1 + len(users) // (10 * DRIFT_USERS)
    for first in _firsts(len(users)):
        features.clear_cache()
        some = np.arange(first, min(first + ROWS_AT_ONCE, len(users)))
        history = context.users.history(users[some], cutoffs[some])
        for index, (task, fitted) in enumerate(zip(tasks, fit.tasks, strict=True)):
            eligible = is_eligible(task, history)
            asked, eligible = (
                (some[eligible], eligible[eligible]) if only_eligible else (some, eligible)
            )
            if len(asked):
                rows = LabelTable.of(
                    users[asked], cutoffs[asked], np.full(len(asked), np.nan), task.item
                )
                table = features.table(task, rows, fitted.blocks)
                columns = dict(_columns(fitted, table, reasons, fit.windows.horizon / DAY))
                tables[index].append(pa.table({"row": asked, "eligible": eligible} | columns))
                samples[index].append(table[eligible & (asked % step == 0)].matrix(fitted.blocks))
    return [
        TaskScores(pa.concat_tables(parts), drifted(fitted.references, np.vstack(sample)))
        if parts
        else TaskScores(_nobody(fitted, reasons), {})
        for fitted, parts, sample in zip(fit.tasks, tables, samples, strict=True)
    ]


def _firsts(count: int) -> Iterator[int]:
    """Where each part starts. One part alone, as a server has, needs no progress bar."""
    firsts = range(0, count, ROWS_AT_ONCE)
    if len(firsts) < 2:
        yield from firsts
        return
    with progress_bar() as bar:
        yield from bar.track(firsts, description="Scoring")


def _columns(
    fitted: FittedTask, table: FeatureTable, reasons: int, horizon: float
) -> Iterator[tuple[str, pa.Array]]:
    found = fitted.score(table)
    yield "score", pa.array(found.scores)
    if found.classes is not None:
        yield "class", pa.array(fitted.classes).take(found.classes)
    if found.interval:
        yield from zip(("low", "high"), map(pa.array, found.interval), strict=True)
    if reasons:
        explanation, wording = (
            fitted.explain(table, found.classes),
            Wording(horizon, fitted.outcomes),
        )
        for number, texts in enumerate(explanation.reasons(reasons, fitted.associations, wording)):
            yield f"reason_{number + 1}", pa.array(texts, pa.string())


def _nobody(fitted: FittedTask, reasons: int) -> pa.Table:
    """With the usual columns, which whatever reads the scores will look for."""
    numbers = ["score", *(("low", "high") if fitted.blends[0].intervals else ())]
    texts = ["class"] * (len(fitted.blends) > 1) + [f"reason_{n + 1}" for n in range(reasons)]
    types = dict.fromkeys(numbers, pa.float64()) | dict.fromkeys(texts, pa.string())
    return pa.schema({"row": pa.int64(), "eligible": pa.bool_()} | types).empty_table()

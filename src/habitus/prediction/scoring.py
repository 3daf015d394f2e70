"""A fit's table of scores for some users, a part at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from joblib import cpu_count

from habitus.instants import DAY
from habitus.prediction.drift import drifted
from habitus.prediction.features.builder import FeatureTable
from habitus.prediction.fitted_task import FittedTask, is_eligible
from habitus.prediction.fitting import Fit
from habitus.prediction.phrases import Wording
from habitus.progress import progress_bar
from habitus.tasks.base import LabelTable
from habitus.tasks.context import TaskContext

ROWS_AT_ONCE, DRIFT_USERS, MAX_THREADS = 20_000, 2000, 4
FEW_USERS = 100  # below which starting a thread costs more than it saves
BEST_FIRST = [("score", "descending"), ("row", "ascending")]
# From a task's index and its scores so far, those to hold on to.
type Keep = Callable[[int, pa.Table], pa.Table]


class TaskScores(NamedTuple):
    table: pa.Table  # `row`, among those asked for; `eligible`, `score`, and so on
    drift: dict[str, float]
    eligible: int
    expected_total: float  # of the eligible users' scores, whether they were kept or not


def score_users(
    fit: Fit,
    context: TaskContext,
    users: np.ndarray,
    cutoffs: np.ndarray,
    only_eligible: bool,
    reasons: int = 0,
    device: str | None = None,
    *,
    keep: Keep | None = None,
    wanted: Sequence[np.ndarray] | None = None,
) -> list[TaskScores]:
    """For each task. `users` are indices in the context's `UserIndex`, and `wanted` has the only
    rows to score for each task."""
    features = fit.features(context, device)
    tasks = [fitted.task_in(features.context) for fitted in fit.tasks]
    tables: list[list[pa.Table]] = [[] for _ in tasks]
    samples: list[list[np.ndarray]] = [[] for _ in tasks]
    is_of_items = np.array([bool(fitted.target) for fitted in fit.tasks])
    totals = np.zeros((len(tasks), 2))
    step = 1 + len(users) // (10 * DRIFT_USERS)
    firsts = range(0, len(users), ROWS_AT_ONCE)

    def rows_of(asked: np.ndarray, item: int = 0) -> LabelTable:
        return LabelTable.of(users[asked], cutoffs[asked], np.full(len(asked), np.nan), item)

    def parts() -> Iterator[_Part]:
        for first in firsts:
            some = np.arange(first, min(first + ROWS_AT_ONCE, len(users)))
            history = context.users.history(users[some], cutoffs[some])
            is_eligible_for = np.array([is_eligible(task, history) for task in tasks])
            is_asked = is_eligible_for | (not only_eligible)
            if wanted is not None:
                is_asked &= [np.isin(some, rows) for rows in wanted]
            features.clear_cache()
            features.expect(rows_of(some[is_asked[is_of_items].any(axis=0)]))
            for index, (task, at) in enumerate(zip(tasks, is_asked, strict=True)):
                if at.any():
                    blocks = fit.tasks[index].blocks
                    table = features.table(task, rows_of(some[at], task.item), blocks)
                    yield _Part(index, some[at], is_eligible_for[index, at], table)
                advance()

    def scored(part: _Part) -> pa.Table:
        columns = _columns(fit.tasks[part.task], part.table, reasons, fit.windows.horizon / DAY)
        return pa.table({"row": part.rows, "eligible": part.is_eligible, **dict(columns)})

    threads = min(cpu_count(), len(tasks), MAX_THREADS) if len(users) >= FEW_USERS else 1
    with _progress(len(firsts), len(tasks)) as advance, ThreadPoolExecutor(threads) as pool:
        for batch in batched(parts(), threads):
            for part, table in zip(
                batch, (pool.map if threads > 1 else map)(scored, batch), strict=True
            ):
                index, fitted = part.task, fit.tasks[part.task]
                scores = table["score"].to_numpy()[part.is_eligible]
                totals[index] += len(scores), scores.sum()
                tables[index].append(table)
                if keep:
                    tables[index] = [keep(index, pa.concat_tables(tables[index]))]
                if fitted.references:
                    sampled = part.table[part.is_eligible & (part.rows % step == 0)]
                    samples[index].append(sampled.matrix(fitted.blocks))
    return [
        TaskScores(
            pa.concat_tables(own) if own else _nobody(fitted, reasons),
            drifted(fitted.references, np.vstack(sample)) if sample else {},
            int(count),
            total,
        )
        for fitted, own, sample, (count, total) in zip(
            fit.tasks, tables, samples, totals.tolist(), strict=True
        )
    ]


class _Part(NamedTuple):
    """Some users' features for one task."""

    task: int
    rows: np.ndarray
    is_eligible: np.ndarray
    table: FeatureTable


@contextmanager
def _progress(parts: int, tasks: int) -> Iterator[Callable[[], None]]:
    """One part alone, as a server has, needs no progress bar."""
    if parts < 2:
        yield lambda: None
        return
    with progress_bar() as bar:
        yield partial(bar.advance, bar.add_task("Scoring", total=parts * tasks))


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

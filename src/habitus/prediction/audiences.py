"""Ranks the eligible users for a task as of a cutoff, with no labels from the user."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.instants import format_instant
from habitus.model.trained import Model, as_model
from habitus.outputs import PathLike, check_table_replaceable, write_table
from habitus.prediction.features import Features
from habitus.prediction.predictor import Predictor
from habitus.progress import console
from habitus.tasks.context import TaskOptions, open_study
from habitus.tasks.names import find_code

ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Audience:
    table: pa.Table  # `user` and `score`, best first
    summary: dict[str, Any]


def rank_audience(
    model: Model | PathLike,
    log: Any,
    task: str,
    *,
    top: int | None = None,
    category: str | None = None,
    output: PathLike | None = None,
    device: str | None = None,
    **options: Unpack[TaskOptions],
) -> Audience:
    if output:
        check_table_replaceable(Path(output), "audience", inputs=[log, options.get("profile")])
    if top is not None and top < 1:
        raise HabitusError("--top must be at least 1.")
    model = as_model(model)
    options.setdefault("has_items", model.vocabulary.size("item") > 0)
    with open_study(log, [task], is_tested=False, **options) as context:
        model.check_fair(context.store, context.cutoff)
        model.check_matches(HistoryWindow.before(context.store, context.cutoff))
        chosen = context.task(
            task, category is not None, " If it is not released yet, give its --category."
        )
        context.check_running()
        features = Features(context, device)
        code = find_code(context.store, "category", category) if category else 0
        ranker = Predictor(features, model, chosen, code)
        rows = ranker.task.rows(context.cutoff)  # their labels, if the log has any, are not read
        if not len(rows):
            raise HabitusError(
                f"No user is eligible for {task} at {format_instant(context.cutoff)}."
            )
        facts, parts = ranker.fit(), []
        for first in range(0, len(rows), ROWS_AT_ONCE):
            features.forget()
            part = rows[first : first + ROWS_AT_ONCE]
            parts.append(ranker.score(part, ranker.forecast(part)))
        if not facts["calibrated"]:
            console.print(
                "No user did this in the last horizon, so the level of the scores is a guess."
            )
        scores = np.concatenate(parts)
        best = np.argsort(-scores, kind="stable")[:top]
        table = pa.table({"user": context.people.ids(rows.people[best]), "score": scores[best]})
        made = {"task": task, "at": format_instant(context.cutoff), "model": model.id}
        summary = made | {
            "windows": context.windows.summary(),
            "eligible": len(rows),
            "users": len(table),
            "expected_positives": round(float(scores[best].sum()), 1),
            **facts,
            **context.store.accounting(),
        }
    if output:
        write_table(Path(output), "audience", table, made)
    return Audience(table, summary)


def audience(model: Model | PathLike, log: Any, task: str, **options: Any) -> pa.Table:
    """Returns `user` and `score`, the chance of the task's outcome, best first.

    Args:
        task: `adopt:ITEM`, `adopt-new:ITEM`, `return:ITEM` or `churn`.
        options: `top` keeps the best few; `output` also writes Parquet; `category` allows an item
            that is not in the log yet. `at`, `horizon` and the others are as for `evaluate`.
    """
    return rank_audience(model, log, task, **options).table

"""Ranks the eligible users for a task as of a cutoff, with no labels from the user."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeGuard, Unpack

import numpy as np
import pyarrow as pa

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.instants import Duration, Instant, format_instant
from habitus.io.logs import Log, ReadOptions, TableLike
from habitus.model.trained import Model, as_model
from habitus.outputs import PathLike, check_table_replaceable, write_table
from habitus.prediction.boosted_forecast import BoostedForecast
from habitus.prediction.features import FeatureBuilder
from habitus.prediction.predictor import Predictor
from habitus.prediction.training_set import MAX_ROWS_PER_WINDOW, TrainingSet
from habitus.progress import console
from habitus.tasks import make_task, open_context
from habitus.tasks.base import Task, UserTask
from habitus.tasks.context import TaskOptions

ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Audience:
    table: pa.Table  # `user` and `score`, best first
    summary: dict[str, Any]


def audience(
    model: Model | PathLike,
    log: Log,
    task: str,
    *,
    top: int | None = None,
    category: str | None = None,
    output: PathLike | None = None,
    at: Instant | None = None,
    horizon: Duration | None = None,
    lapse: Duration | None = None,
    memory: Duration | None = None,
    actions: Sequence[str] | None = None,
    passive: Sequence[str] | None = None,
    where: str | None = None,
    among: str | None = None,
    profile: TableLike | None = None,
    device: str | None = None,
    **reading: Unpack[ReadOptions],
) -> pa.Table:
    """Ranks the eligible users by their probability of adopting, returning or leaving.

    It learns from what users did at earlier cutoffs, so it needs no labels. `horizon` and the
    arguments after it are as for `evaluate`.

    Args:
        model: A model, or its folder. It must not have been trained past the cutoff.
        log: The events. None from the cutoff on is used.
        task: "adopt:ITEM", "adopt-new:ITEM", "return:ITEM" or "churn".
        top: Keep only the best so many.
        category: The category of an item that is not in the log yet, or "" if it has none.
        output: A file to write the result to as well.
        at: The cutoff. By default, the end of the log.

    Returns:
        `user` and `score`, the probability of the outcome within the horizon, best first.

    Examples:
        >>> import habitus
        >>> events = habitus.simulate(users=200, days=60, games=30).events
        >>> model = habitus.pretrain(events, epochs=1, cuts=2)
        >>> leaving = habitus.audience(model, events, "churn", horizon="7d", top=10)
        >>> leaving.column_names, len(leaving)
        (['user', 'score'], 10)
    """
    return rank_audience(
        model, log, task, top=top, category=category, output=output, device=device, at=at,
        horizon=horizon, lapse=lapse, memory=memory, actions=actions, passive=passive,
        where=where, among=among, profile=profile, **reading,
    ).table  # fmt: skip


def rank_audience(
    model: Model | PathLike,
    log: Log,
    spec: str,
    *,
    top: int | None = None,
    category: str | None = None,
    output: PathLike | None = None,
    device: str | None = None,
    **options: Unpack[TaskOptions],
) -> Audience:
    """As `audience`, with the summary that the command prints."""
    if output:
        check_table_replaceable(Path(output), "audience", inputs=[log, options.get("profile")])
    if top is not None and top < 1:
        raise HabitusError("--top must be at least 1.")
    model = as_model(model)
    options.setdefault("has_items", model.vocabulary.size("item") > 0)
    with open_context(log, [spec], is_tested=False, category=category, **options) as context:
        model.check_fair(context.store, context.cutoff)
        model.check_matches(HistoryWindow.before(context.store, context.cutoff))
        task = make_task(spec, context)
        context.check_no_gap()
        if not has_audience(task):
            raise HabitusError(
                "An audience is for a yes-or-no question about each user, such as adopt, "
                f"adopt-new, return or churn, and not for {task.name}."
            )
        rows = task.label_table(context.cutoff)  # its labels, if the log has any, are not read
        if not len(rows):
            raise HabitusError(
                f"No user is eligible for {spec} at {format_instant(context.cutoff)}."
            )
        features = FeatureBuilder(context, {model.method.name: model}, device)
        (predictor, fitting), parts = fit_audience(features, task, model.method.name), []
        for first in range(0, len(rows), ROWS_AT_ONCE):
            features.clear_cache()
            some = rows[first : first + ROWS_AT_ONCE]
            parts.append(predictor.predict(features.table(task, some, predictor.blocks)))
        if not fitting["calibrated"]:
            console.print(
                "No user did this in the last horizon, so the level of the scores is a guess."
            )
        scores = np.concatenate(parts)[:, 0]
        best = np.argsort(-scores, kind="stable")[:top]
        table = pa.table({"user": context.users.ids(rows.users[best]), "score": scores[best]})
        metadata = {"task": spec, "at": format_instant(context.cutoff), "model": model.id}
        summary = metadata | {
            "windows": context.windows.summary(),
            "eligible": len(rows),
            "users": len(table),
            "expected_positives": round(float(scores[best].sum()), 1),
            **fitting,
            **context.store.accounting(),
        }
    if output:
        write_table(Path(output), "audience", table, metadata)
    return Audience(table, summary)


def has_audience(task: Task) -> TypeGuard[UserTask]:
    return isinstance(task, UserTask) and task.is_binary


def fit_audience(
    features: FeatureBuilder, task: UserTask, source: str
) -> tuple[Predictor, dict[str, Any]]:
    """The predictor that `audience` ships and `evaluate` tests, and a summary of its fit."""
    context, has_forecast = task.context, features.forecaster(task, source) is not None
    # A forecast already says what the vectors know, and trees would overtrust the vectors in
    # windows that the model was trained on.
    blocks = [f"forecast:{source}", "profile", "counts"] + [f"vectors:{source}"] * (
        not has_forecast
    )
    training = TrainingSet.from_recent_windows(features, task, blocks)
    labels = training.labels
    if not has_forecast and len(np.unique(labels)) < 2:
        remedy = ", or the method forecast" * task.has_forecast
        raise HabitusError(
            f"{task.name} has only one class at earlier cutoffs ({labels.sum():.0f} of "
            f"{len(labels):,} sampled users are positive), and {source} makes no forecast of its "
            f"own. Try a longer --horizon{remedy}."
        )
    head = BoostedForecast(context.users, has_forecast)
    predictor = Predictor(task, blocks, head).fit(training)
    if not head.trees:
        predictor.blocks = blocks[:1]  # so that the others are not computed for every user
    predictor.intercept += task.log_odds_shift()
    if gap := context.span.gap_in(context.train_cutoff, context.cutoff):
        console.print(f"{task.name}: learning from before {gap}.")
        _keep_rate(features, task, predictor)
    return predictor, {
        "scored_by": " and ".join(["forecast"] * has_forecast + ["head"] * bool(head.trees)),
        "earlier_positives": int(labels.sum()),
        "calibrated": bool(training.latest().labels.any()),
    }


def _keep_rate(features: FeatureBuilder, task: UserTask, predictor: Predictor) -> None:
    """Since a gap, everyone looks less active than they were. So the mean of their probabilities
    is held at the rate in the last window before it."""
    then, now = (task.label_table(at) for at in (task.context.train_cutoff, task.context.cutoff))
    if then.labels.any() and len(now):
        now = now[:: 1 + len(now) // MAX_ROWS_PER_WINDOW]
        table = features.table(task, now, predictor.blocks)
        predictor.calibrate(table, then.labels.mean() * len(now))

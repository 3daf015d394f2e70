"""How much of the log's `value` hung on a yes-or-no outcome, and how much the list reached."""

from collections.abc import Sequence

import numpy as np

from habitus.evaluation.backtesting.results import TOP, Money
from habitus.evaluation.backtesting.trials import Trial
from habitus.evaluation.metrics import Ranking
from habitus.tasks.churn import Comeback
from habitus.tasks.items import ItemTask

USUAL_HORIZONS = 4


def money_at_stake(trials: Sequence[Trial]) -> Money | None:
    task = trials[0].task
    if not (task.is_binary and task.context.store.has("value")):
        return None
    # Those who come back or take up an item spend in the horizon. Those who leave would have.
    is_usual, sums = not isinstance(task, Comeback | ItemTask), []
    for trial in trials:
        usual, scores = _usual_value(trial), trial.scores[:, 0]
        stakes = trial.rows.labels * (usual if is_usual else _later_value(trial))
        lists = scores, trial.rule.scores[:, 0], scores * usual
        sums.append([stakes.sum(), *(Ranking(stakes, s).hits_in(TOP * len(s)) for s in lists)])
    total, *in_top = np.mean(sums, axis=0).tolist()
    if total <= 0:
        return None
    names = "predictor", "rule", "value"
    return {"is_usual": is_usual, "total": total, "in_top": dict(zip(names, in_top, strict=True))}


def _usual_value(trial: Trial) -> np.ndarray:
    """In a horizon, as the mean of the last few."""
    context, rows = trial.task.context, trial.rows
    horizon = context.windows.horizon
    length = np.clip(context.cutoff - context.span.first, horizon, USUAL_HORIZONS * horizon)
    recent = context.users.history(rows.users, rows.cutoffs).since(rows.cutoffs - length)
    return context.activity.total(recent, "value").clip(0) * horizon / length


def _later_value(trial: Trial) -> np.ndarray:
    """In the horizon; for a task about an item, on that item."""
    task = trial.task
    assert isinstance(task, Comeback | ItemTask)
    future = task.future(task.context.cutoff)[trial.rows.users]
    if isinstance(task, Comeback):
        return task.context.activity.total(future, "value").clip(0)
    values = np.nan_to_num(task.context.store.column("value")[task.uses])
    running = np.append(0, values.cumsum(dtype=float))
    starts, stops = (np.searchsorted(task.uses, ends) for ends in (future.starts, future.stops))
    return (running[stops] - running[starts]).clip(0)

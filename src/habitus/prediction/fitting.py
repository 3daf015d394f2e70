"""Fits several tasks on one log, with the features and the pre-trained model that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from habitus.errors import HabitusError
from habitus.instants import DAY, format_days, format_instant
from habitus.model.pretraining import pretrain
from habitus.model.trained import Model
from habitus.prediction.extrapolation import learnable_horizon
from habitus.prediction.features.forecasts import has_forecast
from habitus.prediction.features.predictor_features import FeatureSpec, PredictorFeatures
from habitus.prediction.fitted_task import FittedTask
from habitus.prediction.pooling import PooledModels
from habitus.progress import console, progress_bar
from habitus.tasks import make_task
from habitus.tasks.base import LabelTable, Task, TimedTask
from habitus.tasks.context import TaskContext
from habitus.tasks.given import GivenTask
from habitus.tasks.items import ItemTask
from habitus.tasks.windows import Windows

PRETRAINING_EXAMPLES = 100_000  # past which a forecast adds little more to the ensemble


@dataclass(frozen=True)
class Fit:
    tasks: list[FittedTask]
    spec: FeatureSpec
    windows: Windows  # with the horizon that was learned
    model: Model | None

    def features(self, context: TaskContext, device: str | None) -> PredictorFeatures:
        return PredictorFeatures(context.with_windows(self.windows), self.spec, self.model, device)

    def score(self, rows: LabelTable, context: TaskContext, device: str | None) -> np.ndarray:
        """[rows, 1], for the first task."""
        features, fitted = self.features(context, device), self.tasks[0]
        table = features.table(fitted.task_in(features.context), rows, fitted.blocks)
        return fitted.score(table).scores[:, None]


def fit_tasks(tasks: Sequence[Task], model: Model | None, device: str | None) -> Fit:
    """With no model, it pre-trains one if that can answer some task."""
    context, questions = tasks[0].context, [task.describe_scores() for task in tasks]
    asked, is_given = context.windows.horizon, model is not None
    if any(isinstance(task, TimedTask) for task in tasks):
        context.check_no_gap()
        tasks = _with_learnable_horizon(tasks)
        context = tasks[0].context
    if not model and any(map(has_forecast, tasks)):
        model = _pretrain(context, device)
    features = PredictorFeatures.fit(tasks, model, device, asked / context.windows.horizon)
    pooled = next((PooledModels(features, t) for t in tasks if isinstance(t, ItemTask)), None)
    fitted = []
    with progress_bar() as bar, threadpool_limits(1, "blas"):  # members are fitted side by side
        for task, question in bar.track(
            list(zip(tasks, questions, strict=True)), description="Fitting"
        ):
            has_vectors = is_given and task.name not in features.spec.questions
            has_vectors = has_vectors and _vectors_are_fair(task, model)
            fitted.append(FittedTask.fit(features, task, pooled, has_vectors))
            fitted[-1].question = question
    is_used = any({"forecast", "learned"} & set(task.blocks) for task in fitted)
    return Fit(fitted, features.spec, context.windows, model if is_used else None)


def _with_learnable_horizon(tasks: Sequence[Task]) -> Sequence[Task]:
    context = tasks[0].context
    if context.span.first == context.span.last:
        raise HabitusError(
            "All the events before the cutoff are at one time, so there is no earlier outcome to "
            "learn from. Check the time column, and the cutoff."
        )
    if (horizon := learnable_horizon(context)) == context.windows.horizon:
        return tasks
    if given := [task.name for task in tasks if isinstance(task, GivenTask)]:
        raise HabitusError(f"The horizon is too long for the log. Predict {given[0]} on its own.")
    console.print(
        f"The log is too short to learn {format_days(context.windows.horizon / DAY)} ahead. "
        f"Learning {format_days(horizon / DAY)} ahead, and extrapolating."
    )
    shorter = context.with_windows(replace(context.windows, horizon=horizon))
    return [make_task(task.name, shorter) for task in tasks]


def _pretrain(context: TaskContext, device: str | None) -> Model:
    until = format_instant(context.cutoff)
    with console.capture():  # its epochs' losses say nothing about the answers
        return pretrain(context.store, until=until, device=device, examples=PRETRAINING_EXAMPLES)


def _vectors_are_fair(task: Task, model: Model | None) -> bool:
    """A head would overtrust vectors from a model that was trained on the head's own labels."""
    assert model
    latest = (
        int(task.rows.cutoffs.max()) if isinstance(task, GivenTask) else task.context.train_cutoff
    )
    if model.saw(latest):
        console.print(
            f"{task.name}: the model has seen the outcomes that are learned from, so its vectors "
            f"are not used. To use them, pre-train with --until {format_instant(latest)}."
        )
    return not model.saw(latest)

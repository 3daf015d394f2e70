"""Fits several tasks on one log, with the features and the pre-trained model that they share."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from habitus.allocator import keeping_freed_memory
from habitus.errors import HabitusError
from habitus.history.screening import usable_fields
from habitus.history.window import HistoryWindow
from habitus.instants import DAY, format_days, format_instant
from habitus.model.pretraining import pretrain
from habitus.model.trained import Model
from habitus.prediction.extrapolation import learnable_horizon
from habitus.prediction.features.forecasts import has_forecast
from habitus.prediction.features.predictor_features import FeatureSpec, PredictorFeatures
from habitus.prediction.fitted_task import FittedTask, reference_rows
from habitus.prediction.pooling import PooledModels
from habitus.prediction.sharing import fit_together, prepare_together
from habitus.prediction.training_set import EarlierRows, TrainingSet
from habitus.progress import console, progress_bar
from habitus.schema import Field
from habitus.tasks import make_task
from habitus.tasks.activity import Activity
from habitus.tasks.base import LabelTable, Task, TimedTask, UserTask
from habitus.tasks.context import TaskContext
from habitus.tasks.given import GivenTask
from habitus.tasks.items import ItemTask
from habitus.tasks.targets import TargetSpec
from habitus.tasks.windows import Windows
from habitus.training.devices import one_thread

# Past these, a forecast adds little more to the ensemble: for many items, and for a few or none.
PRETRAINING_EXAMPLES, SHORT_PRETRAINING_EXAMPLES = 85_000, 36_000
FEW_ITEMS = 24
MAX_TRUSTED_STRETCH = 6


@dataclass(frozen=True)
class Fit:
    tasks: list[FittedTask]
    spec: FeatureSpec
    windows: Windows  # with the horizon that was learned
    model: Model | None

    @property
    def further_fields(self) -> list[Field]:
        """The log's own columns that its models read."""
        pretrained = self.model.further_fields if self.model else ()
        return [*pretrained, *(column.field for column in self.spec.further)]

    def features(self, context: TaskContext, device: str | None) -> PredictorFeatures:
        return PredictorFeatures(context.with_windows(self.windows), self.spec, self.model, device)

    def score(self, rows: LabelTable, context: TaskContext, device: str | None) -> np.ndarray:
        """[rows, 1], for the first task."""
        features, fitted = self.features(context, device), self.tasks[0]
        table = features.table(fitted.task_in(features.context), rows, fitted.blocks)
        return fitted.score(table).scores[:, None]


@keeping_freed_memory()
def fit_tasks(tasks: Sequence[Task], model: Model | None, device: str | None) -> Fit:
    """With no model, it pre-trains one if that can answer some task."""
    context, questions = tasks[0].context, [task.describe_scores() for task in tasks]
    asked, is_given = context.windows.horizon, model is not None
    if any(isinstance(task, TimedTask) for task in tasks):
        context.check_no_gap()
        check_some_activity(context.activity, HistoryWindow.before(context.store, context.cutoff))
        tasks = _with_learnable_horizon(tasks)
        context = tasks[0].context
    if all(isinstance(task, ItemTask) and task.target.kind == "where" for task in tasks):
        context = context.widened()  # or those who might adopt it would have no activity to go by
        tasks = [make_task(task.name, context) for task in tasks]
    stretch = asked / context.windows.horizon
    needs_model = not model and any(map(has_forecast, tasks))
    with threadpool_limits(1, "blas"):  # or the count of cores would change the rounding
        if needs_model and any(map(_shared_verb, tasks)):
            # Pre-training takes one core, and much of the work on many targets needs no model.
            with one_thread(), ThreadPoolExecutor(1) as pool:
                preparing = pool.submit(_prepare, tasks, None, device, stretch)
                model = _pretrain(tasks, device)
            features, pooled = preparing.result()
            features.use_model(model, tasks)
        else:
            model = _pretrain(tasks, device) if needs_model else model
            features, pooled = _prepare(tasks, model, device, stretch)
    unasked = [task for task in tasks if task.name not in features.spec.questions]
    with_vectors = _with_fair_vectors(unasked, model) if model and is_given else []
    fitted: list[FittedTask] = []
    with progress_bar() as bar, threadpool_limits(1, "blas"):  # members are fitted side by side
        progress = bar.add_task("Fitting", total=len(tasks))
        for verb, group in groupby(tasks, _shared_verb):
            alike = list(group)
            if verb:
                assert pooled
                found = fit_together(features, alike, pooled, alike[0] in with_vectors)
            else:
                found = _fit_each(features, alike, pooled, with_vectors)
            for each in found:
                each.question = questions[len(fitted)]
                fitted.append(each)
                bar.advance(progress)
    is_used = any({"forecast", "learned"} & set(task.blocks) for task in fitted)
    return Fit(fitted, features.spec, context.windows, model if is_used else None)


def _fit_each(
    features: PredictorFeatures,
    tasks: Sequence[Task],
    pooled: PooledModels | None,
    with_vectors: Sequence[Task],
) -> Iterator[FittedTask]:
    items = [task for task in tasks if isinstance(task, ItemTask)]
    earlier: dict[Task, EarlierRows] = {task: EarlierRows.of(features, task) for task in items}
    if items:
        now = [reference_rows(features, task) for task in items]
        features.expect(LabelTable.concatenate([*now, *(each.rows for each in earlier.values())]))
    for task in tasks:
        blocks = features.blocks_for(task) + ["learned"] * (task in with_vectors)
        training = TrainingSet.for_task(features, task, blocks, earlier.get(task))
        yield FittedTask.fit(training.with_further(features, task), features, task, pooled)


def _prepare(
    tasks: Sequence[Task], model: Model | None, device: str | None, stretch: float
) -> tuple[PredictorFeatures, PooledModels | None]:
    features = PredictorFeatures.fit(tasks, model, device, stretch)
    items = [task for task in tasks if isinstance(task, ItemTask)]
    pooled = PooledModels(features, items[0]) if items else None
    if pooled and (shared := [task for task in items if _shared_verb(task)]):
        prepare_together(features, shared[0], pooled)
    return features, pooled


def _shared_verb(task: Task) -> str | None:
    return task.name.verb if isinstance(task.name, TargetSpec) else None


def check_some_activity(activity: Activity, history: HistoryWindow) -> None:
    if not activity.count(history).any():
        raise HabitusError(
            "No event before the cutoff counts as a user's activity. Check --action and --where; "
            "or, if what looks sent to users is their own doing, pass --passive ''."
        )


def _with_learnable_horizon(tasks: Sequence[Task]) -> Sequence[Task]:
    context = tasks[0].context
    if (horizon := learnable_horizon(context)) == context.windows.horizon:
        return tasks
    for task in (task for task in tasks if not isinstance(task, UserTask)):
        remedy = "on its own" if isinstance(task, GivenTask) else "with a shorter --horizon"
        raise HabitusError(f"The horizon is too long for the log. Predict {task.name} {remedy}.")
    stretch = context.windows.horizon / horizon
    caution = f" That is {stretch:,.0f} times as far, so the totals are only a guide."
    console.print(
        f"The log is too short to learn {format_days(context.windows.horizon / DAY)} ahead. "
        f"Learning {format_days(horizon / DAY)} ahead, and extrapolating."
        + caution
        * (stretch > MAX_TRUSTED_STRETCH)
    )
    shorter = context.with_windows(replace(context.windows, horizon=horizon))
    return [make_task(task.name, shorter) for task in tasks]


def _pretrain(tasks: Sequence[Task], device: str | None) -> Model:
    context = tasks[0].context
    size: dict[str, Any] = {"examples": PRETRAINING_EXAMPLES, "learning_rate": 5e-3}
    if sum(isinstance(task, ItemTask) for task in tasks) <= FEW_ITEMS:
        examples = min(PRETRAINING_EXAMPLES, SHORT_PRETRAINING_EXAMPLES)
        size = {"examples": examples, "learning_rate": 8e-3, "candidates": 4 * FEW_ITEMS}
    usable_fields(context.store, context.cutoff)  # now, while what it leaves out can be said
    with one_thread(), console.capture():  # its epochs' losses say nothing about the answers
        return pretrain(
            context.store, until=format_instant(context.cutoff), device=device, **size,
            hidden=128, validation_share=0,
            further_columns="informative",  # since its vectors are not used
        )  # fmt: skip


def _with_fair_vectors(tasks: Sequence[Task], model: Model) -> list[Task]:
    """A head would overtrust vectors from a model that was trained on the head's own labels."""
    cutoffs = {
        task: int(task.rows.cutoffs.max())
        if isinstance(task, GivenTask)
        else task.context.train_cutoff
        for task in tasks
    }
    if seen := {task.name: cutoff for task, cutoff in cutoffs.items() if model.saw(cutoff)}:
        names = dict.fromkeys(_shared_verb(t) or t.name for t in tasks if t.name in seen)
        console.print(
            f"{', '.join(names)}: the model has seen the outcomes that are learned from, so its "
            f"vectors are not used. To use them, pre-train with --until "
            f"{format_instant(min(seen.values()))}."
        )
    return [task for task in tasks if task.name not in seen]

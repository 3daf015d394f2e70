"""Scores vectors on tasks, side by side with the features that the user already has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pyarrow as pa

from habitus.allocator import keeping_freed_memory
from habitus.errors import HabitusError
from habitus.evaluation.analysis import task_results
from habitus.evaluation.evaluation import EVALUATION, Evaluation
from habitus.evaluation.results import Results
from habitus.evaluation.scoring import FeatureSets, fit_audiences, score_task
from habitus.evaluation.user_map import map_users
from habitus.history.window import HistoryWindow
from habitus.instants import Duration, Instant, format_instant
from habitus.io.logs import Log, ReadOptions, TableLike, with_roles_of
from habitus.model.trained import Model, as_model
from habitus.outputs import PathLike
from habitus.prediction.features.builder import FeatureBuilder, Source
from habitus.prediction.features.embeddings import EmbeddingTable
from habitus.prediction.heads import find_head
from habitus.progress import console
from habitus.tasks import TaskSpec, make_task, open_context
from habitus.tasks.base import Task
from habitus.tasks.context import TaskContext, as_list
from habitus.tasks.splits import TaskSplits, split_task

type Models = Model | PathLike | Sequence[Model | PathLike] | Mapping[str, Model | PathLike]


@dataclass(frozen=True)
class EvaluationSettings:
    head: str = "lightgbm"
    seeds: int = 5
    top: int = 100  # the N of hits in the top N
    most_users: int = 300_000  # for each task; beyond that, a sample

    def __post_init__(self) -> None:
        find_head(self.head)
        for name in ("seeds", "top", "most_users"):
            if getattr(self, name) < 1:
                raise HabitusError(f"--{name.replace('_', '-')} must be at least 1.")

    def split_tasks(
        self, tasks: Sequence[Task], reserved_only: bool, vectors_from: int | None = None
    ) -> list[TaskSplits]:
        return [
            split_task(task, self.seeds, self.most_users, reserved_only, vectors_from)
            for task in tasks
        ]


def evaluate(
    log: Log,
    models: Models | None = None,
    tasks: TaskSpec | Sequence[TaskSpec] = (),
    *,
    embeddings: TableLike | Sequence[TableLike] | None = None,
    embeddings_at: Instant | None = None,
    output: PathLike | None = None,
    head: str = EvaluationSettings.head,
    seeds: int = EvaluationSettings.seeds,
    top: int = EvaluationSettings.top,
    most_users: int = EvaluationSettings.most_users,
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
) -> Evaluation:
    """Tests whether vectors beat hand-made features, on what followed a cutoff.

    For each task and set of features, it fits a head one horizon before `at`, and tests it at `at`.

    Args:
        log: The events.
        models: Models or their folders; as a mapping, by the names to show.
        tasks: Such as "churn", "adopt:Mini World" or "labels:FILE"; or a table of labels.
        embeddings: Tables or files of vectors from any other tool.
        embeddings_at: The cutoff that they were made at, if they have no column `at`.
        output: The folder for `report.html`, `metrics.json` and `predictions.parquet`.
        head: "lightgbm", "logistic", "mlp" or "deepfm".
        seeds: How many times each head is fitted.
        top: The N of hits in the top N.
        most_users: A task with more users takes a sample of so many.
        at: The test cutoff. By default, the last whose horizon the log covers.
        horizon: How long after a cutoff the outcome is read. By default "7d", or less for a short
            log, and more for most tasks where visits are further apart.
        lapse: For "comeback" and "return:ITEM", how long the user has been away. Usually "14d".
        memory: For "return:ITEM", the time within which it was used. Usually "180d".
        actions: The only actions that count as activity, and as using an item.
        passive: Actions or sources that are sent to users, and never count.
        where: A DuckDB condition on one event. Those that meet it count as activity, and no others.
        among: A true-or-false DuckDB aggregate of a user's past, which narrows who is eligible.
        profile: A table of attributes, with a row for each user.
        device: "cpu", "cuda" or "cuda:N". By default, a GPU if there is one.
        **reading: How to read the log, as for `ingest`.

    Returns:
        The metrics, the predictions and the report.

    Examples:
        >>> import habitus
        >>> events = habitus.simulate(users=200, days=60, games=30).events
        >>> model = habitus.pretrain(events, until="2023-03-01", epochs=1, cuts=2)
        >>> evaluation = habitus.evaluate(events, model, "churn", at="2023-03-15", seeds=1)
        >>> [row["features"] for row in evaluation.metrics]
        ['rule', 'counts', 'vectors', 'all', 'audience']
    """
    settings, specs = EvaluationSettings(head, seeds, top, most_users), as_list(tasks)
    if output:
        EVALUATION.check_replaceable(Path(output))
    named = _named_models(models)
    for _, model in named:
        reading = with_roles_of(model.further_fields, reading)
    with open_context(
        log, specs, is_tested=True, at=at, horizon=horizon, lapse=lapse, memory=memory,
        actions=actions, passive=passive, where=where, among=among, profile=profile, **reading,
    ) as context:  # fmt: skip
        tables = [EmbeddingTable(table, context, embeddings_at) for table in as_list(embeddings)]
        is_tuned = any(model.training.get("saw_labels") for _, model in named)
        is_tuned = is_tuned or any(table.saw_labels for table in tables)
        made = [int(table.at.min()) for table in tables]
        vectors_from = max((time for time in made if time <= context.cutoff), default=None)
        plans = settings.split_tasks([make_task(s, context) for s in specs], is_tuned, vectors_from)
        sources = _distinctly_named([*named, *((table.name, table) for table in tables)])
        evaluation = run_evaluation(context, plans, sources, settings, device)
    if output:
        evaluation.save(output)
    return evaluation


@keeping_freed_memory()
def run_evaluation(
    context: TaskContext,
    plans: list[TaskSplits],
    sources: Mapping[str, Source],
    settings: EvaluationSettings,
    device: str | None,
    as_papers: bool = False,
) -> Evaluation:
    store = context.store
    train_cutoff = min(plan.train_cutoff for plan in plans)
    test_cutoff = min(plan.test_cutoff for plan in plans)
    models = {name: source for name, source in sources.items() if isinstance(source, Model)}
    for source in sources.values():
        if isinstance(source, Model):
            source.check_fair(store, test_cutoff, better=train_cutoff)
            source.check_matches(HistoryWindow.before(store, context.cutoff))
        else:
            source.check(train_cutoff, test_cutoff)

    features = FeatureBuilder(context, sources, device)
    sets = FeatureSets.of(sources, context.profile is not None, as_papers)
    audiences = {} if as_papers else fit_audiences([plan.task for plan in plans], features)
    tasks, metrics = [], []
    predictions: list[pa.Table] = []
    for plan in plans:
        console.print(
            f"{plan.task.name}: training on {len(plan.splits[0].train):,} rows, "
            f"testing on {len(plan.splits[0].test):,}"
        )
        head, fits = find_head(settings.head), audiences.get(plan.task.name, {})
        scored = score_task(plan, features, sets, head, fits, is_full=not as_papers)
        measured = scored.metrics(settings.top)
        tasks.append(task_results(scored, sets, measured))
        metrics += measured
        predictions += scored.predictions()
    results: Results = {
        "at": format_instant(context.cutoff),
        "windows": context.windows.summary(),
        "actions": as_list(context.options.get("actions")),
        "head": settings.head,
        "seeds": settings.seeds,
        "top": settings.top,
        "most_users": settings.most_users,
        "log": {"events": len(store), "users": context.users.in_store, **store.accounting()},
        "simulated": False,
        "as_papers": as_papers,
        "tasks": tasks,
        "models": {
            name: {
                "method": model.method.name,
                "width": model.method.width,
                "until": format_instant(model.cutoff),
                "saw_training_labels": model.saw(train_cutoff),
                "checks": [
                    [c["step"], c["training"], sum(c["validation"].values()) or None]
                    for c in model.training["checks"]
                ],
            }
            for name, model in models.items()
        },
        "user_map": map_users(features, next(iter(sources))) if sources else None,
    }
    return Evaluation(results, metrics, pa.concat_tables(predictions))


def _named_models(models: Models | None) -> list[tuple[str, Model]]:
    """A model that is given no name takes that of its folder, or else of its method."""
    named = []
    pairs = models.items() if isinstance(models, Mapping) else [("", m) for m in as_list(models)]
    for name, given in pairs:
        model = as_model(given)
        default = model.method.name if isinstance(given, Model) else Path(given).resolve().name
        named.append((name or default, model))
    return named


def _distinctly_named(named: Sequence[tuple[str, Source]]) -> dict[str, Source]:
    names = [name for name, _ in named]
    return {
        name if names.count(name) == 1 else f"{name} #{names[: index + 1].count(name)}": source
        for index, (name, source) in enumerate(named)
    }

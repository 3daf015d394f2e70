"""Scores vectors on tasks, side by side with the features that the user already has."""

import html
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa
import pyarrow.parquet as pq

from habitus.errors import HabitusError
from habitus.evaluation.report.page import render
from habitus.evaluation.report.tables import papers_table
from habitus.evaluation.results import task_findings
from habitus.evaluation.scoring import Sets, Source, score_task
from habitus.evaluation.segments import portraits
from habitus.history.window import HistoryWindow
from habitus.instants import Instant, format_instant
from habitus.model.trained import Model, as_model
from habitus.outputs import FileSet, PathLike
from habitus.prediction.embeddings import Embeddings
from habitus.prediction.features import Features
from habitus.prediction.heads import check_head
from habitus.progress import console
from habitus.tasks.context import TaskContext, TaskOptions, as_list, open_study
from habitus.tasks.splits import Plan, plan_task

REPORT, METRICS, PREDICTIONS = "report.html", "metrics.json", "predictions.parquet"
EVALUATION = FileSet("evaluation", (REPORT, METRICS, PREDICTIONS))


@dataclass(frozen=True)
class Protocol:
    head: str = "lightgbm"
    seeds: int = 5
    top: int = 100  # the N of hits in the top N
    most_users: int = 300_000  # for each task; beyond that, a sample

    def __post_init__(self) -> None:
        check_head(self.head)
        for name in ("seeds", "top", "most_users"):
            if getattr(self, name) < 1:
                raise HabitusError(f"--{name.replace('_', '-')} must be at least 1.")

    def plans(
        self,
        context: TaskContext,
        tasks: Sequence[Any],
        reserved_only: bool,
        vectors_from: int | None = None,
    ) -> list[Plan]:
        built = {task.name: task for task in map(context.task, tasks)}
        if len(built) < len(tasks):
            raise HabitusError("A task is named twice.")
        return [
            plan_task(
                context,
                task,
                self.seeds,
                reserved_only=reserved_only,
                most_users=self.most_users,
                vectors_from=vectors_from,
            )
            for task in built.values()
        ]


@dataclass(repr=False, eq=False)
class Evaluation:
    """Shows itself in a notebook."""

    findings: dict[str, Any]  # all that the report shows
    metrics: list[dict[str, Any]]  # for each task, set of features and seed
    predictions: pa.Table

    def __repr__(self) -> str:
        verdicts = (
            f"{task['task']}: {verdict['verdict']}"
            for task in self.findings["tasks"]
            for verdict in task["verdicts"]
        )
        return f"<Evaluation {'; '.join(verdicts)}>"

    def _repr_html_(self) -> str:
        frame = 'sandbox title="Habitus report" style="width:100%;height:80vh;border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'

    @cached_property
    def html(self) -> str:
        return render(self.findings)

    def save(self, folder: PathLike) -> None:
        with EVALUATION.write(Path(folder)) as (new, manifest):
            (new / REPORT).write_text(self.html, encoding="utf-8")
            (new / METRICS).write_text(json.dumps(self.metrics, indent=1), encoding="utf-8")
            pq.write_table(self.predictions, new / PREDICTIONS, compression="zstd")
            manifest |= self.summary()

    def summary(self) -> dict[str, Any]:
        long = ("gain_shares", "by_label_count", "by_history", "sets")
        tasks = [
            {name: fact for name, fact in task.items() if name not in long}
            | {
                "sets": {
                    name: {k: found[k] for k in ("estimate", "gain", "metrics")}
                    for name, found in task["sets"].items()
                }
            }
            for task in self.findings["tasks"]
        ]
        brief = {k: v for k, v in self.findings.items() if k not in ("portraits", "models")}
        return brief | {"tasks": tasks} | ({"table": self.table()} if brief["as_papers"] else {})

    def table(self) -> list[list[str]]:
        """From `compare`: a header, and a row for each method."""
        return papers_table(self.findings)


def evaluate(
    log: Any,
    models: Any = None,
    tasks: Sequence[Any] | str = (),
    *,
    embeddings: Any = None,
    embeddings_at: Instant | None = None,
    output: PathLike | None = None,
    head: str = Protocol.head,
    seeds: int = Protocol.seeds,
    top: int = Protocol.top,
    most_users: int = Protocol.most_users,
    device: str | None = None,
    **options: Unpack[TaskOptions],
) -> Evaluation:
    """Trains heads at an earlier cutoff, and tests them on what followed `at`.

    Args:
        models: Models or their folders; as a mapping, by the names to show.
        tasks: Such as "churn", "adopt:Mini World" or "labels:FILE"; or a data frame of labels.
        embeddings: Tables or files of vectors from any other tool.
        embeddings_at: The cutoff that they were made at, if they have no column `at`.
        output: The folder for `report.html`, `metrics.json` and `predictions.parquet`.
        head: "lightgbm", "logistic", "mlp" or "deepfm".
        options: `at`, `horizon`, `lapse`, `memory`, `actions`, `passive` and `profile`, and those
            of `ingest`.
    """
    protocol, tasks = Protocol(head, seeds, top, most_users), as_list(tasks)
    if output:
        EVALUATION.check_replaceable(Path(output))
    named = (
        list(models.items())
        if isinstance(models, Mapping)
        else [(None, m) for m in as_list(models)]
    )
    sources: list[tuple[str, Source]] = []
    for name, given in named:
        model = as_model(given)
        is_path = isinstance(given, str | os.PathLike)
        sources.append(
            (name or (Path(given).resolve().name if is_path else model.method.name), model)
        )
    is_tuned = any(isinstance(m, Model) and m.training.get("saw_labels") for _, m in sources)
    with open_study(log, tasks, is_tested=True, **options) as context:
        tables = [Embeddings(table, context, embeddings_at) for table in as_list(embeddings)]
        sources += [(table.name, table) for table in tables]
        is_tuned = is_tuned or any(table.saw_labels for table in tables)
        made = [int(table.at.min()) for table in tables]
        vectors_from = max((at for at in made if at <= context.cutoff), default=None)
        plans = protocol.plans(context, tasks, is_tuned, vectors_from)
        evaluation = run_evaluation(context, plans, distinctly_named(sources), protocol, device)
    if output:
        evaluation.save(output)
    return evaluation


def run_evaluation(
    context: TaskContext,
    plans: list[Plan],
    sources: Mapping[str, Source],
    protocol: Protocol,
    device: str | None,
    as_papers: bool = False,
) -> Evaluation:
    train_cutoff = min(plan.train_cutoff for plan in plans)
    test_cutoff = min(plan.test_cutoff for plan in plans)
    models = {name: source for name, source in sources.items() if isinstance(source, Model)}
    for source in sources.values():
        if isinstance(source, Model):
            source.check_fair(context.store, test_cutoff, better=train_cutoff)
            source.check_matches(HistoryWindow.before(context.store, context.cutoff))
        else:
            source.check(train_cutoff, test_cutoff)

    features = Features(context, device)
    sets = Sets.of(sources, context.profile is not None, as_papers)
    tasks, metrics = [], []
    predictions: list[pa.Table] = []
    for plan in plans:
        console.print(
            f"{plan.task.name}: training on {len(plan.splits[0].train):,} rows, "
            f"testing on {len(plan.splits[0].test):,}"
        )
        scored = score_task(plan, features, sources, sets, protocol.head, is_full=not as_papers)
        measured = scored.metrics(protocol.top)
        tasks.append(task_findings(context, scored, sets, measured))
        metrics += measured
        predictions += scored.predictions(context.people)
    findings = {
        "at": format_instant(context.cutoff),
        "windows": context.windows.summary(),
        "actions": as_list(context.options.get("actions")),
        **asdict(protocol),
        "log": {
            "events": len(context.store),
            "users": context.people.in_store,
            **context.store.accounting(),
        },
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
        "portraits": next(
            (
                {"source": name} | found
                for name, source in list(sources.items())[:1]
                if (found := portraits(features, source))
            ),
            None,
        ),
    }
    return Evaluation(findings, metrics, pa.concat_tables(predictions))


def distinctly_named(named: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in named]
    return {
        name if names.count(name) == 1 else f"{name} #{names[: place + 1].count(name)}": thing
        for place, (name, thing) in enumerate(named)
    }

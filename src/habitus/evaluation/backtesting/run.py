"""Runs `predict` or `recommend` at past cutoffs, and compares its answers with what followed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa

from habitus.allocator import keeping_freed_memory
from habitus.errors import HabitusError
from habitus.evaluation.backtesting.analysis import analyse, metrics_rows
from habitus.evaluation.backtesting.backtest import BACKTEST, Backtest
from habitus.evaluation.backtesting.cutoffs import Period, given_periods, timed_periods
from habitus.evaluation.backtesting.lists.analysis import analyse_lists, list_metrics_rows
from habitus.evaluation.backtesting.lists.trials import ListTrial, run_list_trials
from habitus.evaluation.backtesting.results import BacktestResults, ListBacktest, TaskBacktest
from habitus.evaluation.backtesting.trials import Trial, run_trials
from habitus.evaluation.results import MetricsRow
from habitus.history.window import END, HistoryWindow
from habitus.instants import Duration, Instant, format_instant
from habitus.io.logs import Log, ReadOptions, TableLike
from habitus.model.trained import Model, as_model
from habitus.outputs import PathLike
from habitus.prediction.recommending.options import ListOptions
from habitus.progress import console
from habitus.tasks import (
    TaskSpec,
    check_specs,
    is_list_task,
    make_task,
    name_of,
    open_context,
    with_targets,
)
from habitus.tasks.base import Task, UserTask
from habitus.tasks.context import TaskContext, as_list
from habitus.tasks.given import GivenTask, Labels
from habitus.tasks.targets import Targets

type Plan = tuple[list[TaskSpec], list[Period]]  # tasks that are fitted together, and when


def backtest(
    log: Log,
    tasks: TaskSpec | Sequence[TaskSpec],
    *,
    output: PathLike | None = None,
    cutoffs: int = 3,
    top: int | None = None,
    at: Instant | None = None,
    horizon: Duration | None = None,
    model: Model | PathLike | None = None,
    lapse: Duration | None = None,
    memory: Duration | None = None,
    actions: Sequence[str] | None = None,
    passive: Sequence[str] | None = None,
    where: str | None = None,
    among: str | None = None,
    category: str | None = None,
    targets: Targets | None = None,
    profile: TableLike | None = None,
    device: str | None = None,
    **reading: Unpack[ReadOptions],
) -> Backtest:
    """Tests whether `predict` would have been right: fits and scores at several past cutoffs.

    The other arguments are as for `Predictor`.

    Args:
        log: The events.
        tasks: Such as "churn", "spend" or "sql:count(*) > 2"; or labels with cutoffs. "next"
            tests the lists of `recommend`, and "next-new" those that it makes with `new`.
        output: The folder for `report.html`, `metrics.json` and `predictions.parquet`.
        cutoffs: How many to test at. They are a horizon apart, and a short log has fewer.
        top: How many items those lists have; by default, 10.
        at: The latest of them. By default, the last whose horizon the log covers.
        model: A model that was pre-trained before the earliest. By default, each has its own.
        profile: A table of attributes, with a row for each user.
        **reading: How to read the log, as for `ingest`.

    Returns:
        The headlines, the metrics, the predictions and the report.

    Example:
        >>> import habitus
        >>> events = habitus.simulate(users=200, days=60, games=30).events
        >>> tested = habitus.backtest(events, "events", horizon="7d", cutoffs=2)
        >>> [row["scores"] for row in tested.metrics]
        ['predictor', 'rule', 'predictor', 'rule']
    """
    specs = with_targets(as_list(tasks), targets, reading)
    if cutoffs < 1:
        raise HabitusError("--cutoffs must be at least 1.")
    _check_can_backtest(specs)
    has_lists = any(map(is_list_task, specs))
    if top is not None and not has_lists:
        raise HabitusError("--top is the length of the lists of next and next-new. Leave it out.")
    top = (ListOptions() if top is None else ListOptions(top)).top
    if output:
        BACKTEST.check_replaceable(Path(output))
    given = None if model is None else as_model(model)
    if given:
        reading = given.reading(reading)
    elif has_lists:
        reading.setdefault("has_items", True)
    with open_context(
        log, specs, True, category, at=at, horizon=horizon, lapse=lapse, memory=memory,
        actions=actions, passive=passive, where=where, among=among, profile=profile,
        has_lists=has_lists, **reading,
    ) as context:  # fmt: skip
        tested = _run(context, specs, cutoffs, top, given, device)
    if output:
        tested.save(output)
    return tested


def _check_can_backtest(specs: Sequence[TaskSpec]) -> None:
    for spec, task in _with_types(specs):
        if not issubclass(task, UserTask | Labels):
            why = "has no date" if issubclass(task, GivenTask) else "is not one for each user"
            raise HabitusError(
                f"{spec} cannot be backtested, since its label {why}. Test it with `evaluate`."
            )


def _with_types(specs: Sequence[TaskSpec]) -> Iterator[tuple[TaskSpec, type[Task]]]:
    """All but the tasks of lists."""
    types = check_specs(specs, has_lists=True)
    return zip((spec for spec in specs if not is_list_task(spec)), types, strict=True)


@keeping_freed_memory()
def _run(
    context: TaskContext,
    specs: Sequence[TaskSpec],
    count: int,
    top: int,
    model: Model | None,
    device: str | None,
) -> Backtest:
    plans, store = list(_plans(context, specs, count)), context.store
    if model:
        earliest = min(periods[-1].cutoff for _, periods in plans)
        model.check_fair(store, earliest, remedy=" Or leave out --model, or give fewer --cutoffs.")
        model.check_matches(HistoryWindow.before(store, context.cutoff))
    trials: dict[str, list[Trial | ListTrial]] = {name_of(spec): [] for spec in specs}
    notes = []
    for plan in plans:
        found, its_notes = _run_plan(context, plan, count, top, model, device)
        notes += its_notes
        for trial in reversed(found):
            trials[trial.name].append(trial)
    if untested := [name for name, found in trials.items() if not found]:
        raise HabitusError(
            f"No user was eligible for {untested[0]} at any cutoff. Try another --at or --lapse."
        )
    analysed = [_analyse(found) for found in trials.values()]
    results: BacktestResults = {
        "windows": context.windows.summary(),
        "log": {"events": len(store), "users": context.users.in_store, **store.accounting()},
        "simulated": False,
        "notes": notes,
        "tasks": [result for result, _ in analysed],
    }
    tables = [trial.predictions() for found in trials.values() for trial in found]
    metrics = [row for _, rows in analysed for row in rows]
    return Backtest(results, metrics, _joined(tables))


def _analyse(
    trials: Sequence[Trial | ListTrial],
) -> tuple[TaskBacktest | ListBacktest, list[MetricsRow]]:
    """One task's, which are all of one kind."""
    if of_lists := [trial for trial in trials if isinstance(trial, ListTrial)]:
        return analyse_lists(of_lists), list_metrics_rows(of_lists)
    of_scores = [trial for trial in trials if isinstance(trial, Trial)]
    return (result := analyse(of_scores)), metrics_rows(of_scores, result)


def _plans(context: TaskContext, specs: Sequence[TaskSpec], count: int) -> Iterator[Plan]:
    """The tasks that read the log share their cutoffs. Each table of labels has its own."""
    if lists := [spec for spec in specs if is_list_task(spec)]:
        yield lists, timed_periods(context, count)
    timed = []
    for spec, task_type in _with_types(specs):
        if task_type is Labels:
            task = make_task(spec, _at(context, context.cutoff))
            assert isinstance(task, GivenTask)
            yield [spec], given_periods(task, count, context.cutoff if context.is_dated else None)
        else:
            make_task(spec, context)  # only this context checks the names in a task
            timed.append(spec)
    if timed:
        yield timed, timed_periods(context, count)


def _run_plan(
    context: TaskContext, plan: Plan, count: int, top: int, model: Model | None, device: str | None
) -> tuple[list[Trial | ListTrial], list[str]]:
    """The trials, latest first, and why there are not more."""
    specs, periods = plan
    trials: list[Trial | ListTrial] = []
    notes = []
    names = ", ".join(map(name_of, specs))
    if len(periods) < count:
        notes.append(
            f"{names}: the log allows {len(periods)} of the {count} cutoffs. Each needs a horizon "
            f"of {context.windows.summary()['horizon']} after it with no gap, and earlier outcomes "
            "to learn from. A shorter --horizon gives more."
        )
    for number, period in enumerate(periods, 1):
        when, then = format_instant(period.cutoff), _at(context, period.cutoff)
        console.print(f"Fitting at {when} ({number} of {len(periods)})")
        try:
            found: Sequence[Trial | ListTrial]
            if is_list_task(specs[0]):
                found = run_list_trials(list(map(name_of, specs)), then, top, model, device)
            else:
                tasks = [make_task(spec, then) for spec in specs]
                if trials and isinstance(trials[0], Trial) and isinstance(tasks[0], GivenTask):
                    tasks[0].check_like(trials[0].task)
                found = run_trials(tasks, period, model, device)
        except HabitusError as error:
            if number == 1:
                raise
            notes.append(f"{names}: the cutoff {when} is left out. {error}")
            continue
        trials += found
        tested = {trial.name for trial in found}
        notes += [
            f"{name}: the cutoff {when} is left out, since no user was eligible."
            for name in map(name_of, specs)
            if name not in tested
        ]
    return trials, notes


def _at(context: TaskContext, cutoff: int) -> TaskContext:
    """The same windows and options, at another cutoff."""
    options: Any = context.options | {"at": END}  # so that undated labels get as far as a refusal
    then = TaskContext.for_scoring(context.store, context.windows, options, cutoff)
    then.new_item_category = context.new_item_category
    return then


def _joined(tables: list[pa.Table]) -> pa.Table:
    """Ids become text if a table of labels names a user whom the log's type cannot hold."""
    if len({table["user"].type for table in tables}) > 1:
        index = tables[0].column_names.index("user")
        tables = [t.set_column(index, "user", t["user"].cast(pa.string())) for t in tables]
    return pa.concat_tables(tables, promote_options="default")

"""From a log to answers: fits tasks at a cutoff, and scores users then or later."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import pyarrow as pa

from habitus.allocator import keeping_freed_memory
from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.instants import Duration, Instant, format_instant
from habitus.io.item_tables import with_items
from habitus.io.logs import Log, ReadOptions, TableLike, Users, with_roles_of
from habitus.io.opening import open_log
from habitus.io.user_tables import UserTable
from habitus.model.trained import Model, as_model
from habitus.model.vector_table import Selection, select_users
from habitus.outputs import PathLike, encode_metadata
from habitus.prediction.definition import Definition, check_columns
from habitus.prediction.fitted_task import FittedTask
from habitus.prediction.fitting import Fit, fit_tasks
from habitus.prediction.saving import load_fit, save_fit
from habitus.prediction.scoring import BEST_FIRST, TaskScores, score_users
from habitus.prediction.shortlists import assigned_users, best_users, check_top
from habitus.prediction.summaries import PredictorSummary, summarise
from habitus.progress import console
from habitus.store.store import Store
from habitus.tasks import TaskSpec, make_task, open_context, with_targets
from habitus.tasks.aggregate import Sql
from habitus.tasks.context import TaskContext, TaskOptions, as_list
from habitus.tasks.targets import Targets
from habitus.tasks.users import Profile

SCORES, MAX_REASONS = "scores", 20  # the kind of table
# Reasons follow these.
COLUMNS = ("task", "target", "user", "at", "eligible", "score", "low", "high", "class")
SHOWN_DRIFTS, SHOWN_TASKS = 3, 5


class BasePredictor:
    """`Predictor`, which adds backtests, describes it."""

    def __init__(
        self,
        tasks: TaskSpec | Sequence[TaskSpec],
        *,
        model: Model | PathLike | None = None,
        horizon: Duration | None = None,
        lapse: Duration | None = None,
        memory: Duration | None = None,
        actions: Sequence[str] | None = None,
        passive: Sequence[str] | None = None,
        where: str | None = None,
        among: str | None = None,
        category: str | None = None,
        targets: Targets | None = None,
        device: str | None = None,
    ) -> None:
        self._specs, self._model, self._category, self._device = (
            as_list(tasks),
            model,
            category,
            device,
        )
        self._options = TaskOptions(
            horizon=horizon, lapse=lapse, memory=memory, actions=actions, passive=passive,
            where=where, among=among,
        )  # fmt: skip
        self._targets = targets
        self._fitted: tuple[Fit, Definition] | None = None

    def fit(
        self,
        log: Log,
        *,
        at: Instant | None = None,
        profile: TableLike | None = None,
        **reading: Unpack[ReadOptions],
    ) -> Self:
        """Learns from what users did at earlier cutoffs.

        Args:
            log: The events. None from the cutoff on is used.
            at: The cutoff. By default, the end of the log.
            profile: A table of attributes, with a row for each user.
            **reading: How to read the log, as for `ingest`.

        Returns:
            The predictor itself.

        Example:
            >>> import habitus
            >>> events = habitus.simulate(users=200, days=60, games=30).events
            >>> predictor = habitus.Predictor("events", horizon="7d").fit(events, at="2023-03-20")
            >>> predictor.summary()["until"]
            '2023-03-20T00:00:00Z'
        """
        model = None if self._model is None else as_model(self._model)
        options: Any = self._options | {"at": at, "profile": profile, **reading}
        if model:
            options |= model.reading(reading)
        specs = with_targets(self._specs, self._targets, reading)
        with open_context(log, specs, False, self._category, **options) as context:
            if model:
                model.check_fair(context.store, context.cutoff)
                model.check_matches(HistoryWindow.before(context.store, context.cutoff))
            tasks = [make_task(spec, context) for spec in specs]
            fit = fit_tasks(tasks, model, self._device)
            items = context.items if len(context.store.names("category")) else None
            queries = [task.arguments[0] for task in tasks if isinstance(task, Sql)]
            definition = Definition.of(
                context, items and items.for_events(), fit.further_fields, queries
            )
        _warn_if_rough(fit.tasks)
        self._fitted = fit, definition
        return self

    def predict(
        self,
        log: Log,
        *,
        at: Instant | None = None,
        users: Users | None = None,
        reasons: int = 0,
        top: int | None = None,
        assign: bool = False,
        profile: TableLike | None = None,
        allow_later_model: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> pa.Table:
        """Scores users, without fitting again. It says if they have drifted since the fit.

        Args:
            log: The events: those that it was fitted on, or later ones.
            at: The cutoff. By default, the end of the log.
            users: Who is wanted, eligible or not; a table of them may have a cutoff `at` for each.
            reasons: How many reasons to give for each score.
            top: Keep only the best so many eligible users for each task.
            assign: Give each user at most one of the targets, for the highest expected take-up
                within their capacities. `top` is the capacity of one that has none.
            profile: As for `fit`, if that had one.
            allow_later_model: Score at a cutoff that it was fitted past. That is fair only for
                users whom it was not fitted on.
            **reading: How to read the log, as for `ingest`.

        Returns:
            `task`, `user` and `score`: for each task its eligible users, highest first; or the
            rows of `users`, with `eligible`. A score is a probability or an expected number. A
            number has an 80% interval from `low` to `high`, and several classes the likeliest
            `class`. Then come `reason_1` and so on. With `targets`, `target` has their names.

        Example:
            >>> import habitus
            >>> events = habitus.simulate(users=200, days=60, games=30).events
            >>> predictor = habitus.Predictor("events", horizon="7d").fit(events)
            >>> predictor.predict(events, reasons=1).column_names
            ['task', 'user', 'score', 'low', 'high', 'reason_1']
        """
        reading = self._reading(reading)
        with open_log(log, **reading) as store:
            selection = select_users(store, at, users, reading)
            return self._predict(
                store, selection, reasons, profile, allow_later_model, reading, top, assign
            )

    def save(self, folder: PathLike) -> None:
        """Writes the predictor as a folder, with no code and no user ids in it.

        Args:
            folder: Where to write. An earlier predictor there is replaced, and nothing else is.

        Example:
            >>> import habitus
            >>> events = habitus.simulate(users=200, days=60, games=30).events
            >>> habitus.Predictor("events", horizon="7d").fit(events).save("predictor")
        """
        save_fit(self._fit, self._definition, Path(folder))

    @classmethod
    def load(cls, folder: PathLike, *, device: str | None = None) -> Self:
        """Opens a saved predictor.

        Args:
            folder: What `save` or `predict(save=...)` wrote.
            device: For its model: "cpu", "cuda" or "cuda:N". By default, a GPU if there is one.

        Returns:
            The predictor, ready to predict.

        Example:
            >>> import habitus
            >>> events = habitus.simulate(users=200, days=60, games=30).events
            >>> habitus.Predictor("events", horizon="7d").fit(events).save("predictor")
            >>> habitus.Predictor.load("predictor").predict(events, users=[1, 2]).num_rows
            2
        """
        fit, definition = load_fit(Path(folder))
        lengths: Any = {
            name: f"{getattr(definition.windows, name) / 1e6:f}s"
            for name in ("horizon", "lapse", "memory")
        }
        predictor = cls(
            [task.spec for task in fit.tasks], actions=definition.actions,
            passive=definition.passive, where=definition.where, among=definition.among,
            device=device, **lengths,
        )  # fmt: skip
        predictor._fitted = fit, definition
        return predictor

    def summary(self) -> PredictorSummary:
        """Describes the fit.

        Returns:
            Its cutoff and windows, and for each task what it learned from and what drives it.

        Example:
            >>> import habitus
            >>> events = habitus.simulate(users=200, days=60, games=30).events
            >>> summary = habitus.Predictor("events", horizon="7d").fit(events).summary()
            >>> summary["windows"]["horizon"], summary["tasks"][0]["type"]
            ('7d', 'regression')
        """
        fit, definition = self._fit, self._definition
        return {
            "kind": "predictor",
            "until": format_instant(fit.spec.cutoff),
            "windows": definition.windows.summary(),
            "where": definition.where,
            "among": definition.among,
            "model": fit.model.id if fit.model else None,
            "further_columns": {field.title: field.role for field in definition.further},
            "tasks": [summarise(task) for task in fit.tasks],
        }

    @property
    def _fit(self) -> Fit:
        if not self._fitted:
            raise HabitusError("The predictor is not fitted yet. Call its `fit` first.")
        return self._fitted[0]

    @property
    def _definition(self) -> Definition:
        assert self._fit and self._fitted
        return self._fitted[1]

    def _reading(self, options: ReadOptions) -> ReadOptions:
        """To read a log as the fit's was."""
        items = ReadOptions(has_items=bool(self._fit.spec.names["item"]))
        options = items | with_roles_of(self._definition.further, options)
        return with_items(options, self._definition.items)

    @keeping_freed_memory()
    def _predict(
        self,
        store: Store,
        selection: Selection,
        reasons: int,
        profile: TableLike | None,
        allow_later_model: bool,
        reading: ReadOptions,
        top: int | None = None,
        assign: bool = False,
    ) -> pa.Table:
        check_reasons(reasons)
        check_top(top)
        fit, cutoffs = self._fit, selection.history.cutoffs
        if not allow_later_model:
            self._definition.check_fair(int(cutoffs.min()), "predictor")
        self._definition.check_further(store, "predictor")
        context = self._definition.context(
            store, int(cutoffs.max()), {"profile": profile, **reading}
        )
        self._check_matches(context)
        if any(task.is_from_log for task in fit.tasks):
            if isinstance(selection.cutoffs, int):
                context.check_no_gap()
            elif gap := context.windows.gap_before(context.span, context.cutoff):
                console.print(f"At the latest cutoffs everyone looks lapsed, because of {gap}.")
        users = context.users.find(selection.keys)
        summary: Any = self.summary() | store.accounting() | {"kind": SCORES}
        is_cut = assign or top is not None
        is_listed = selection.is_listed and not is_cut  # so every row is wanted, in its order
        score = partial(
            score_users, fit, context, users, cutoffs, not is_listed, device=self._device
        )
        if assign:
            check_once_each(selection)
            found, summary["assignment"] = assigned_users(score, fit.tasks, len(users), top)
        else:
            found = best_users(score, top) if top else score(reasons)
        if is_cut and reasons:  # which take far longer than scores
            explained = score(reasons, wanted=[each.table["row"].to_numpy() for each in found])
            found = [a._replace(table=b.table) for a, b in zip(found, explained, strict=True)]
        _warn_of_drift(found, selection.is_listed)
        summary["at"] = (
            format_instant(context.cutoff) if isinstance(selection.cutoffs, int) else "per row"
        )
        tables = []
        for about, task, scores in zip(summary["tasks"], fit.tasks, found, strict=True):
            about |= _describe(task, scores, is_cut)
            tables.append(_with_users(task, scores.table, selection.ids, is_listed))
        table = pa.concat_tables(tables, promote_options="default")
        names = table.column_names
        table = table.select(
            [n for n in COLUMNS if n in names] + [n for n in names if n not in COLUMNS]
        )
        return table.replace_schema_metadata(encode_metadata(SCORES, summary))

    def _check_matches(self, context: TaskContext) -> None:
        store, fit = context.store, self._fit
        wanted = {"value": fit.spec.has_value} | {
            f: bool(fit.spec.names[f]) for f in ("item", "category", "action")
        }
        check_columns(store, wanted, "predictor")
        if fit.model:
            fit.model.check_matches(HistoryWindow.before(store, context.cutoff))


class RequestScorer:
    """Scores a few users' events, as a server gets them. It prints nothing, and does not judge
    them as it would a whole log, which has no gaps and covers the vocabulary."""

    def __init__(self, predictor: BasePredictor, allow_later_model: bool) -> None:
        self._allow_later_model = allow_later_model
        self.fit = fit = predictor._fit
        self.definition = predictor._definition
        # The columns that some task reads, with their levels.
        self.profile = {
            name: levels
            for name, levels in fit.spec.profile.items()
            if any(task.attribute != name for task in fit.tasks)
        }

    def score(
        self, store: Store, cutoff: int, profile: UserTable | None, reasons: int
    ) -> dict[str, pa.Table]:
        """For each task, a row for each of the store's users."""
        if not self._allow_later_model:
            self.definition.check_fair(cutoff, "predictor")
        context = self.definition.context(store, cutoff, {})
        context.profile = Profile(profile, context.users) if profile else None
        users = np.arange(len(context.users))
        cutoffs = np.full(len(users), cutoff)
        found = score_users(self.fit, context, users, cutoffs, False, reasons, "cpu")
        return {t.name: s.table.drop("row") for t, s in zip(self.fit.tasks, found, strict=True)}


def check_reasons(reasons: int) -> None:
    if not 0 <= reasons <= MAX_REASONS:
        raise HabitusError(f"--reasons is from 0 to {MAX_REASONS}.")


def check_once_each(selection: Selection) -> None:
    if len(selection.keys.unique()) < len(selection.keys):
        raise HabitusError("--assign gives a user one offer, so list each user once in --users.")


def _warn_if_rough(tasks: Sequence[FittedTask]) -> None:
    """Once for those that were fitted together."""
    found: dict[tuple[str, str], list[str]] = {}
    for task in tasks:
        if not task.is_calibrated:
            why = "every user had the same outcome in the last horizon, so the scores are a guess"
        elif not any(blend.is_validated for blend in task.blends):
            why = (
                "there are too few earlier outcomes to test the models on, so the scores are rough"
            )
        else:
            continue
        found.setdefault((task.shared_verb or task.name, why), []).append(task.name)
    for (_, why), names in found.items():
        more = len(names) - SHOWN_TASKS
        console.print(
            f"{', '.join(names[:SHOWN_TASKS])}{f' and {more:,} more' * (more > 0)}: {why}."
        )


def _warn_of_drift(found: Sequence[TaskScores], is_listed: bool) -> None:
    """Once, since tasks share most of their inputs."""
    shifts = sorted((-shift, topic) for scores in found for topic, shift in scores.drift.items())
    if topics := list(dict.fromkeys(repr(topic) for _, topic in shifts))[:SHOWN_DRIFTS]:
        unless = " A list of users who were picked by those may differ in that way." * is_listed
        console.print(
            f"The users have drifted from those at the fit, most in {', '.join(topics)}. Fit again "
            f"if that is real, and check the log if not.{unless}"
        )


def _describe(task: FittedTask, scores: TaskScores, is_cut: bool) -> dict[str, Any]:
    if not (scores.eligible or task.shared_verb):
        console.print(f"No user is eligible for {task.name}.")
    about = {"eligible": scores.eligible, "expected_total": round(scores.expected_total, 4)}
    if is_cut:
        kept = scores.table["score"].to_numpy()
        about |= {"kept": len(kept), "expected_of_kept": round(float(kept.sum()), 1)}
    return about | {"drift": scores.drift}


def _with_users(task: FittedTask, scores: pa.Table, ids: pa.Table, is_listed: bool) -> pa.Table:
    if not is_listed:
        scores = scores.sort_by(BEST_FIRST).drop("eligible")
    names = {"task": task.name}
    if task.shared_verb and task.target:
        names["target"] = task.target.name
    columns = {key: pa.repeat(name, len(scores)) for key, name in names.items()}
    for table in (ids.take(scores["row"]), scores.drop("row")):
        columns |= {name: table[name] for name in table.column_names}
    return pa.table(columns)

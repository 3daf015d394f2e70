"""The further blocks that answers are made from. A `FeatureSpec` repeats them on any log.

activity     counts and rates of the user's events, and buy till you die's estimates
outcomes     the task's own label in earlier horizons
further:N    those of one of the log's further columns, for a task that it adds to
target       for a task about an item, how the user stands with it
forecast     the model's own log-odds for the task
learned      the model's vectors, where it has not seen what followed the row's cutoff
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field
from scipy.special import logit

from habitus.history.window import HistoryWindow
from habitus.instants import parse_instant
from habitus.methods.base import Question
from habitus.model.trained import Model
from habitus.prediction.features.affinity import OWN, TARGETS_AT_ONCE, Affinity, Population
from habitus.prediction.features.btyd import BuyTillYouDie
from habitus.prediction.features.builder import LEARNED, FeatureBuilder, by_chunks
from habitus.prediction.features.counts import (
    FREQUENCY,
    RECENCY,
    CountFeatures,
    Names,
    commonest_names,
)
from habitus.prediction.features.events import Events
from habitus.prediction.features.forecasts import answers, has_forecast, make_questions
from habitus.prediction.features.further import Column, further_features, usable_columns
from habitus.prediction.features.named import Feature, Features, Topic
from habitus.prediction.features.rates import Visits, activity_rates, visit_counts, visit_summary
from habitus.prediction.fitted import Fitted
from habitus.ranges import first_ranges
from habitus.tasks.base import LabelTable, Task, UserTask
from habitus.tasks.context import TaskContext
from habitus.tasks.items import ItemTask
from habitus.tasks.targets import Target, as_target

MODEL, BTYD_USERS, BTYD_EVENTS = "model", 4000, 1_000_000
FURTHER = "further:"
RETURN_ODDS, EXPECTED_VISITS = Feature(RECENCY, "log_odds"), Feature(FREQUENCY, "expected")
EXPECTED_AMOUNT = "expected_amount"  # a key of `outcome_topic`
GROWTH = Feature(FREQUENCY, "growth")  # the log of the visits expected in the full horizon, over it


def _as_questions(given: list) -> list:
    """Format 1 has one question where there is now a list."""
    return [given] if isinstance(given[0], int | float) else given


type Questions = Annotated[list[Question], BeforeValidator(_as_questions)]


class FeatureSpec(Fitted):
    """All that the features take from other users' events, as it stood at the cutoff."""

    cutoff: int
    stretch: float  # the horizon that is asked about, over the one that is learned
    names: Names
    has_value: bool
    profile: dict[str, list[str] | None]
    has_ages: bool = False  # for the profile's dates, as every fit but the oldest has
    further: list[Column] = Field(default=[])  # those that some task chose
    btyd: BuyTillYouDie | None = None
    affinity: Affinity | None = None
    questions: dict[str, Questions] = Field(default={})  # for the model, by task
    is_widened: bool = False  # whether `--where` is the tasks' target, and narrows no feature


class PredictorFeatures(FeatureBuilder):
    """What is fitted to other users is, for an earlier row, fitted at that row's cutoff."""

    def __init__(
        self, context: TaskContext, spec: FeatureSpec, model: Model | None, device: str | None
    ) -> None:
        context = context.widened() if spec.is_widened else context
        super().__init__(context, {MODEL: model} if model else {}, device)
        self.spec, self.model, self.is_fitting = spec, model, False
        self.has_ages = spec.has_ages
        horizon = context.windows.horizon
        self.counts = CountFeatures(context.store, spec.names, horizon, spec.has_value)
        self._btyd: dict[int, BuyTillYouDie] = {}
        self._populations: dict[int, Population] = {}
        self._affinities: dict[tuple[int, int], Affinity] = {}
        self._batches: dict[str, int] = {}  # of targets and of questions: the one that is cached

    @classmethod
    def fit(
        cls, tasks: Sequence[Task], model: Model | None, device: str | None, stretch: float
    ) -> "PredictorFeatures":
        context = tasks[0].context
        store, cutoff, horizon = context.store, context.cutoff, context.windows.horizon
        # A name that is new in the last horizon would be blank in every example.
        named_at = cutoff - horizon if cutoff - 2 * horizon > context.span.first else cutoff
        # Given labels may be from any time, and a log's last few horizons may be its off season.
        is_given = not all(isinstance(task, UserTask) for task in tasks)
        names = commonest_names(
            store, named_at, horizon, is_given * (cutoff - context.span.first) // 3
        )
        profile = context.profile.levels(cutoff) if context.profile else {}
        spec = FeatureSpec(
            cutoff=cutoff,
            stretch=stretch,
            names=names,
            has_value=store.has("value"),
            profile=profile,
            has_ages=True,
            is_widened=context.activity is not context.where_activity,
        )
        features = cls(context, spec, model, device)
        features.is_fitting = True
        if any(isinstance(task, UserTask) for task in tasks):
            spec.btyd = features.btyd(cutoff)
        if targets := {t.target: t.category for t in tasks if isinstance(t, ItemTask)}:
            categories = features.category_names(list(targets.values()))
            spec.affinity = features.population(cutoff).affinity(list(targets), categories)
        if model:
            features.use_model(model, tasks)
        return features

    def use_model(self, model: Model, tasks: Sequence[Task]) -> None:
        """While fitting."""
        self.model, self.sources = model, {MODEL: model}
        if model.method.forecaster([Question(1, None)]):
            asked = filter(has_forecast, tasks)
            self.spec.questions = {task.name: make_questions(model, task) for task in asked}

    @cached_property
    def priorities(self) -> np.ndarray:
        """A draw in [0, 1) for each user. Samples take the lowest, and so tasks share their users.
        Those who come after the cutoff have none, or they would shift the others'."""
        is_known = HistoryWindow.before(self.context.store, self.spec.cutoff).lengths > 0
        draws = np.ones(len(is_known))
        draws[is_known] = np.random.default_rng(0).random(is_known.sum())
        return draws

    @cached_property
    def candidates(self) -> list[Column]:
        """While fitting: the further columns that tasks choose from."""
        return usable_columns(self.context.store, self.spec.cutoff)

    def block_of(self, column: Column) -> str:
        """While fitting. Tasks that choose the same levels of a column share its block."""
        if column not in self.spec.further:
            self.spec.further.append(column)
        return f"{FURTHER}{self.spec.further.index(column)}"

    def blocks_for(self, task: Task) -> list[str]:
        blocks = ["activity", "profile", "rule"]
        if isinstance(task, UserTask):
            blocks += (
                ["target"]
                if isinstance(task, ItemTask)
                else ["outcomes"] * (not has_forecast(task))
            )
        return blocks + ["forecast"] * (task.name in self.spec.questions)

    def expect(self, rows: LabelTable) -> None:
        """What was computed for earlier targets is dropped, so that memory does not grow."""
        super().expect(rows)
        self._forget("target", "forecast")

    def profile_levels(self) -> dict[str, list[str] | None]:
        return self.spec.profile

    def category_names(self, codes: Sequence[int]) -> list[str]:
        names = self.context.store.names("category")
        return [names[code - 1].as_py() if code else "" for code in codes]

    def population(self, cutoff: int) -> Population:
        if cutoff not in self._populations:
            self._populations[cutoff] = Population(
                self.context, cutoff, np.argsort(self.priorities)
            )
        return self._populations[cutoff]

    def affinity(self, cutoff: int, first: int) -> Affinity:
        """For the batch of targets that starts at that index."""
        assert self.spec.affinity
        now = self.spec.affinity.part(slice(first, first + TARGETS_AT_ONCE))
        if not (self.is_fitting and cutoff < self.spec.cutoff):
            return now
        if (cutoff, first) not in self._affinities:
            fit = self.population(cutoff).affinity
            self._affinities[cutoff, first] = fit(now.targets, now.categories)
        return self._affinities[cutoff, first]

    def btyd(self, cutoff: int) -> BuyTillYouDie:
        if cutoff not in self._btyd:
            history = HistoryWindow.before(self.context.store, cutoff, np.argsort(self.priorities))
            history = history[history.lengths > 0]
            history = history[first_ranges(history.lengths, BTYD_USERS, BTYD_EVENTS)]
            visits = by_chunks(
                lambda e: visit_counts(Visits.of(self._active(e), self.counts.horizon))
            )
            self._btyd[cutoff] = BuyTillYouDie.fit(
                *visit_summary(visits(history), self.counts.horizon)
            )
        return self._btyd[cutoff]

    def _block(self, name: str, task: Task, rows: LabelTable, train_cutoff: int | None) -> Features:
        match name:
            case "activity":
                activity = self._cached(name, by_chunks(self._activity), rows)
                if isinstance(task, UserTask):
                    estimates = self._cached_for_rows("estimates", self._estimates, rows)
                    return Features.join([activity, estimates])
                return activity
            case "rule":
                return self._rule(task, rows)
            case "outcomes":
                assert isinstance(task, UserTask)
                return self._outcomes(task, rows)
            case "target":
                assert isinstance(task, ItemTask)
                return self._target(task, rows)
            case "forecast":
                assert isinstance(task, UserTask)
                return self._forecast(task, rows)
            case "learned":
                assert self.model
                vectors = self.vectors(MODEL, rows)
                if self.is_fitting:
                    vectors.matrix[
                        rows.cutoffs <= parse_instant(self.model.training["last_event"])
                    ] = np.nan
                return vectors
            case _ if name.startswith(FURTHER):
                column = self.spec.further[int(name.removeprefix(FURTHER))]
                if not column.is_of_item:
                    return self._further(name, [column], rows)
                assert isinstance(task, ItemTask)
                own = Events.among(self._history(rows), task.events)
                return further_features([column], self.context.windows.horizon, own)
        return super()._block(name, task, rows, train_cutoff)

    def _active(self, events: Events) -> Events:
        return events.where(self.context.activity.is_active(events.rows))

    def _activity(self, events: Events) -> Features:
        rates = activity_rates(self._active(events), self.counts)
        return Features.join([self.counts.of_users(events), rates])

    def _estimates(self, rows: LabelTable) -> Features:
        activity = self._cached("activity", by_chunks(self._activity), rows)
        found = np.zeros((4, len(rows)))
        summary = visit_summary(activity, self.counts.horizon)
        fitted_at = self._fitted_at(rows)
        for cutoff in np.unique(fitted_at).tolist():
            model = self.spec.btyd if cutoff == self.spec.cutoff else self.btyd(cutoff)
            assert model
            x, t, tenure = (column[fitted_at == cutoff] for column in summary)
            alive, returns, visits = model.forecast(x, t, tenure)
            stretched = (
                model.forecast(x, t, tenure, self.spec.stretch)[2]
                if self.spec.stretch > 1
                else visits
            )
            odds = logit(np.clip([alive, returns], 1e-6, 1 - 1e-6))
            found[:, fitted_at == cutoff] = (
                *odds,
                visits,
                np.log((stretched + 1e-30) / (visits + 1e-30)),
            )
        return Features.of(
            found.T, [Feature(RECENCY, "alive"), RETURN_ODDS, EXPECTED_VISITS, GROWTH]
        )

    def _fitted_at(self, rows: LabelTable) -> np.ndarray:
        return rows.cutoffs if self.is_fitting else np.full(len(rows), self.spec.cutoff)

    def _rule(self, task: Task, rows: LabelTable) -> Features:
        """A table of labels is not at hand later, so its tasks go by activity."""
        if not isinstance(task, UserTask) or type(task).rule_features is Task.rule_features:
            return self._recent_activity(rows)
        topic = OWN if isinstance(task, ItemTask) else outcome_topic(task)
        return topic(rule=task.rule_features(rows))

    def _recent_activity(self, rows: LabelTable) -> Features:
        recent = self.context.recent_activity_in
        return self._cached("rule", lambda history: RECENCY(rule=recent(history)), rows)

    def _outcomes(self, task: UserTask, rows: LabelTable) -> Features:
        history, horizon = self._history(rows), self.context.windows.horizon
        ends = (rows.cutoffs - lag * horizon for lag in range(3))
        lags = [task.outcome(history.until(end).since(end - horizon)) for end in ends]
        activity = self._block("activity", task, rows, None)
        total = task.outcome(history).astype(float)
        each = total / activity.column(FREQUENCY, "visits").clip(1)
        expected = each * activity.column(*EXPECTED_VISITS)
        return outcome_topic(task)(
            lag=np.column_stack(lags), total=total, each=each, expected_amount=expected
        )

    def _target(self, task: ItemTask, rows: LabelTable) -> Features:
        def of_targets(some: slice, history: HistoryWindow) -> Features:
            then = self.affinity(int(history.cutoffs[0]), some.start)
            return Features.join(then.features(self.context, history))

        index = self._target_indices[task.target]
        own = self._one_of("target", of_targets, index, len(self._target_indices), rows)
        actions = self.counts.by_action(Events.among(self._history(rows), task.events))
        return Features.join([own, actions])

    @cached_property
    def _target_indices(self) -> dict[Target, int]:
        assert self.spec.affinity
        return {as_target(target): n for n, target in enumerate(self.spec.affinity.targets)}

    def _forecast(self, task: UserTask, rows: LabelTable) -> Features:
        """While fitting, it is needed only for the latest examples."""
        questions = self.spec.questions

        def of_tasks(some: slice, history: HistoryWindow) -> Features:
            assert self.model
            asked = list(questions.values())[some]
            return LEARNED(answer=answers(self.model, asked, history, self.device))

        is_needed = (rows.cutoffs == rows.cutoffs.max()) | (not self.is_fitting)
        index, found = list(questions).index(task.name), np.full(len(rows), np.nan)
        own = self._one_of("forecast", of_tasks, index, len(questions), rows[is_needed])
        found[is_needed] = own.matrix[:, 0]
        return LEARNED(forecast=task.forecast_sign * found)

    def _one_of(
        self,
        name: str,
        compute: Callable[[slice, HistoryWindow], Features],
        index: int,
        count: int,
        rows: LabelTable,
    ) -> Features:
        """The features of one of so many targets. They are computed and kept a batch at a time."""
        first = index - index % TARGETS_AT_ONCE
        size = min(TARGETS_AT_ONCE, count - first)
        of_batch = partial(compute, slice(first, first + size))
        if self._batches.get(name) != first:
            self._batches[name] = first
            self._forget(name)
        return self._cached(name, of_batch, rows, index - first, size)


def outcome_topic(task: Task) -> Topic:
    name = task.name.removeprefix("sql:")
    style = "true" if task.is_binary else "number"
    phrase = task.past_outcome or (
        "{subject} was {lag_0:STYLE} in the last {horizon}; {lag_1:STYLE} in the {horizon} before"
    ).replace("STYLE", style)
    return Topic(f"Earlier {name}", phrase, name)

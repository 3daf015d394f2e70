"""The rows that a head is fitted on, and how they were sampled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from habitus.errors import HabitusError
from habitus.instants import DAY, format_days, format_instant
from habitus.prediction.ensemble.links import Link
from habitus.prediction.ensemble.members import Examples
from habitus.prediction.features.builder import FeatureTable
from habitus.prediction.features.events import Events
from habitus.prediction.features.further import Column
from habitus.prediction.features.predictor_features import PredictorFeatures
from habitus.prediction.features.rates import YEAR
from habitus.prediction.selection import choose_columns, newest_events
from habitus.tasks.base import LabelTable, Task, TaskType, TimedTask
from habitus.tasks.context import TaskContext
from habitus.tasks.given import GivenTask
from habitus.tasks.items import ItemTask
from habitus.tasks.targets import TargetSpec

AGES, ITEM_AGES = (0, 1, 2, 3, 4, 5, 7), (0, 1, 2, 3)  # of the cutoffs, in horizons
SEASON_AGES = (1, 2)  # that the windows of a year before are taken to have
MAX_ROWS_PER_WINDOW, MAX_GIVEN_ROWS = 7000, 100_000
ROWS_HALF_LIFE = 2  # in horizons: older windows count for less, and so give fewer rows
COMMON_PER_RARE, MIN_COMMON, LARGEST = 6, 800, 200
LATEST_FRACTION, GIVEN_AGES = 0.25, 3  # given labels are taken to span so many horizons
GOLDEN = 0.618  # turns the priorities for each window, so that more users are seen in all


class EarlierRows(NamedTuple):
    """A sample of the eligible users at earlier cutoffs, whose outcomes the log holds."""

    rows: LabelTable
    weights: np.ndarray
    offsets: np.ndarray
    season: Sequence[int]  # the cutoffs of a year before

    @classmethod
    def of(cls, features: PredictorFeatures, task: TimedTask) -> Self:
        context, parts = task.context, []
        season = [] if isinstance(task, ItemTask) else _a_year_before(context)
        cutoffs = {*earlier_cutoffs(context, isinstance(task, ItemTask)), *season}
        for index, cutoff in enumerate(sorted(cutoffs, reverse=True)):
            age = (max(cutoffs) - cutoff) / context.windows.horizon
            age = SEASON_AGES[-1] if cutoff in season else age
            limit = round(MAX_ROWS_PER_WINDOW * max(0.5 ** (age / ROWS_HALF_LIFE), 1 / 4))
            if len(rows := task.label_table(cutoff)):
                parts.append(sample(shuffled(rows, features, index), task, limit))
        if not parts:
            raise nobody_to_learn_from(task.name, context)
        sampled, weights, offsets = zip(*parts, strict=True)
        by_row = np.concatenate(weights), np.repeat(offsets, list(map(len, sampled)))
        return cls(LabelTable.concatenate(sampled), *by_row, season)


@dataclass(frozen=True)
class TrainingSet:
    table: FeatureTable
    windows: np.ndarray  # the label window that each row is from: 0 for the latest
    ages: np.ndarray  # of that window, in horizons
    weights: np.ndarray  # how many rows each stands for
    offsets: np.ndarray  # what sampling by label has added to each row's log-odds
    older: np.ndarray  # marks the rows that may be fitted to, for a test on those marked `latest`
    latest: np.ndarray
    season: Sequence[int] = ()  # the windows a year before the coming one and the latest

    @classmethod
    def of(cls, table: FeatureTable, negative_rate: float = 1) -> Self:
        """Rows that count alike, among which only that fraction of the negatives was kept."""
        zeros, every = np.zeros(len(table), int), np.ones(len(table), bool)
        return cls(table, zeros, zeros, zeros + 1.0, zeros - np.log(negative_rate), every, ~every)

    @classmethod
    def for_task(
        cls,
        features: PredictorFeatures,
        task: Task,
        blocks: Sequence[str],
        earlier: EarlierRows | None = None,
    ) -> Self:
        """Pass the task's `earlier` rows if they have been drawn already."""
        if isinstance(task, GivenTask):
            return cls._from_given_labels(features, task, blocks)
        assert isinstance(task, TimedTask)
        rows, weights, offsets, season = earlier or EarlierRows.of(features, task)
        table = features.table(task, rows, blocks)
        return cls.of_windows(task.context, table, weights, offsets, season)

    @property
    def labels(self) -> np.ndarray:
        return self.table.rows.labels

    def outcomes(self, task: Task) -> list[Examples]:
        """With all the table's features. One; or with over two classes, one for each."""
        x, labels = self.table.matrix(list(self.table.blocks)), self.labels
        weights = self.weights / self.weights.mean()
        link = Link.for_numbers(labels, weights) if task.is_regression else Link.LOGIT
        outcomes = [labels]
        if task.task_type is TaskType.MULTICLASS:
            outcomes = [1.0 * (labels == index) for index in range(len(task.classes))]
        rest = weights, self.offsets, self.windows, self.ages
        return [Examples(link, x, y, *rest) for y in outcomes]

    def with_further(self, features: PredictorFeatures, task: Task) -> Self:
        """And a block for each of the log's further columns that adds to the other features."""
        if not (features.candidates and np.ptp(self.labels)):
            return self
        history = features.context.users.history(self.table.rows.users, self.table.rows.cutoffs)
        found = self._with_chosen(features.candidates, newest_events(history), features, task)
        # The rows of a table of targets are about many items.
        if isinstance(task, ItemTask) and not isinstance(task.name, TargetSpec):
            columns = [each.model_copy(update={"is_of_item": True}) for each in features.candidates]
            found = found._with_chosen(columns, Events.among(history, task.events), features, task)
        return found

    def _with_chosen(
        self, columns: Sequence[Column], events: Events, features: PredictorFeatures, task: Task
    ) -> Self:
        horizon = features.context.windows.horizon
        chosen = choose_columns(columns, self.outcomes(task), events, horizon)
        added = features.table(task, self.table.rows, map(features.block_of, chosen)).blocks
        return replace(self, table=replace(self.table, blocks={**self.table.blocks, **added}))

    @classmethod
    def of_windows(
        cls,
        context: TaskContext,
        table: FeatureTable,
        weights: np.ndarray,
        offsets: np.ndarray,
        season: Sequence[int] = (),
    ) -> Self:
        """Each of the rows' cutoffs starts a window. `season` has those of a year before."""
        rows = table.rows
        windows = np.unique(-rows.cutoffs, return_inverse=True)[1]
        ages = (rows.cutoffs.max() - rows.cutoffs) / context.windows.horizon
        older, latest = ages >= 1, windows == 0
        seasonal = [int(windows[rows.cutoffs == at][0]) for at in season if at in rows.cutoffs]
        for window, age in zip(seasonal, SEASON_AGES, strict=False):
            ages[windows == window] = ages[windows == window].clip(max=age)
        if not older.any():
            older = ~_is_held_out(context, rows, latest)
            latest = latest & ~older
        return cls(table, windows, ages, weights, offsets, older, latest, seasonal)

    @classmethod
    def _from_given_labels(
        cls, features: PredictorFeatures, task: GivenTask, blocks: Sequence[str]
    ) -> Self:
        """At a stated cutoff, only those whose outcomes were known by then."""
        context, rows = task.context, task.rows
        horizon = context.windows.horizon
        if not len(rows := rows[task.is_settled(rows.cutoffs)]):
            raise HabitusError(
                f"No label of {task.name} is settled by {format_instant(context.cutoff)}: each "
                f"takes {format_days(horizon / DAY)} from its cutoff. Give earlier labels, "
                "or a later cutoff."
            )
        rows = rows[
            np.argsort(context.users.hash_uniform(rows.users, "sample"), kind="stable")[
                :MAX_GIVEN_ROWS
            ]
        ]
        ages = (
            GIVEN_AGES
            * (rows.cutoffs.max() - rows.cutoffs)
            / max(np.ptp(rows.cutoffs), GIVEN_AGES * horizon)
        )
        divide = np.quantile(rows.cutoffs, 1 - LATEST_FRACTION, method="higher")
        older, latest = rows.cutoffs + horizon <= divide, rows.cutoffs >= divide
        if older.mean() < LATEST_FRACTION:
            older = ~(latest := _is_held_out(context, rows, np.ones(len(rows), bool)))
        zeros = np.zeros(len(rows), int)
        return cls(
            features.table(task, rows, blocks), zeros, ages, zeros + 1.0, zeros + 0.0, older, latest
        )


def earlier_cutoffs(context: TaskContext, is_about_item: bool) -> list[int]:
    """Latest first. One half a horizon back keeps the day of the week, or else the time of day."""
    usable, horizon = context.train_cutoffs, context.windows.horizon
    unit = next((unit for unit in (7 * DAY, DAY) if horizon >= 2 * unit), horizon)
    half = usable[0] - horizon // 2 // unit * unit
    ages = ITEM_AGES if is_about_item else AGES
    cutoffs = {usable[age] for age in ages if age < len(usable)}
    if (
        horizon != 7 * DAY
        and half > context.span.first
        and not context.windows.spoiling_gap(context.span, half)
    ):
        cutoffs.add(half)
    return sorted({_in_phase(context, cutoff) for cutoff in cutoffs}, reverse=True)


def _a_year_before(context: TaskContext) -> list[int]:
    """The cutoff and the latest earlier one, a year back; none if the log was just starting."""
    span, windows = context.span, context.windows
    cutoffs = [context.cutoff - YEAR * DAY, context.train_cutoff - YEAR * DAY]
    is_usable = cutoffs[1] - 2 * windows.horizon > span.first and 3 * windows.horizon <= YEAR * DAY
    if not is_usable or any(windows.spoiling_gap(span, cutoff) for cutoff in cutoffs):
        return []
    return [_in_phase(context, cutoff) for cutoff in cutoffs if cutoff < context.train_cutoff]


def _is_held_out(context: TaskContext, rows: LabelTable, wanted: np.ndarray) -> np.ndarray:
    """Some users' rows, with at least one of those `wanted`."""
    draws = context.users.hash_uniform(rows.users, "validation")
    return (draws < LATEST_FRACTION) | (draws == draws[wanted].min())


def nobody_to_learn_from(name: str, context: TaskContext) -> HabitusError:
    remedy = "Loosen --among" if context.among else "Give a shorter --horizon or --lapse"
    return HabitusError(
        f"No user was eligible for {name} a horizon or more before the cutoff, so there is "
        f"nothing to learn from. {remedy}."
    )


def shuffled(rows: LabelTable, features: PredictorFeatures, turn: int) -> LabelTable:
    """Each turn starts from other users."""
    return rows[np.argsort((features.priorities[rows.users] + GOLDEN * turn) % 1, kind="stable")]


def sample(
    rows: LabelTable, task: Task, limit: int | None = None, min_common: int = MIN_COMMON
) -> tuple[LabelTable, np.ndarray, float]:
    """The first rows of each class, their weights, and what the sampling adds to the log-odds.

    For numbers, the classes are zero, the largest few, and the rest.
    """
    strata = rows.labels
    if task.is_regression:
        strata = 1 * (rows.labels != 0)
        strata[np.argsort(-np.abs(rows.labels), kind="stable")[:LARGEST]] = 2
    classes, stratum, counts = np.unique(strata, return_inverse=True, return_counts=True)
    limit = limit or MAX_ROWS_PER_WINDOW
    kept, room = counts.copy(), limit
    for left, index in zip(range(len(counts), 0, -1), np.argsort(counts), strict=True):
        most = room // left
        if left == 1 and not task.is_regression:  # more of the commonest class would add little
            most = min(most, max(min_common, COMMON_PER_RARE * (limit - room)))
        kept[index] = min(counts[index], most)
        room -= kept[index]
    chosen = np.concatenate([np.flatnonzero(stratum == s)[:n] for s, n in enumerate(kept)])
    weights = counts / kept
    if task.is_binary:
        offset = (
            np.log(weights[0] / weights[1])
            if len(classes) == 2
            else np.log(weights[0]) * (1 - 2 * classes[0])
        )
        return rows[chosen], np.ones(len(chosen)), offset
    return rows[chosen], weights[stratum[chosen]], 0


def _in_phase(context: TaskContext, cutoff: int) -> int:
    """Where events come in batches, as monthly bills do, an earlier cutoff must follow a batch as
    closely as the context's does, or its users would look more lapsed."""
    if context.span.usual_silence < context.windows.horizon / 4 or cutoff <= context.span.first:
        return cutoff
    return min(cutoff, context.store.span(cutoff).last + context.cutoff - context.span.last)

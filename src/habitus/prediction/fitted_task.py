"""One task's ensemble, from its training rows to its scores."""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.prediction.drift import Reference
from habitus.prediction.ensemble.blend import Blend, Design
from habitus.prediction.ensemble.links import Link
from habitus.prediction.extrapolation import Extrapolation
from habitus.prediction.features.affinity import ALIKE, CATEGORY, OWN
from habitus.prediction.features.builder import LEARNED, FeatureTable
from habitus.prediction.features.named import Feature, Topic
from habitus.prediction.features.predictor_features import (
    EXPECTED_AMOUNT,
    FURTHER,
    GROWTH,
    RETURN_ODDS,
    PredictorFeatures,
    outcome_topic,
)
from habitus.prediction.fitted import Array, Fitted
from habitus.prediction.pooling import LaunchModels, PooledModels
from habitus.prediction.reasons import Associations, Explanation, by_topic
from habitus.prediction.training_set import TrainingSet
from habitus.progress import console
from habitus.tasks import make_task
from habitus.tasks.base import LabelTable, Task, TaskType, UserTask
from habitus.tasks.context import TaskContext
from habitus.tasks.given import GivenTask
from habitus.tasks.items import ItemTask
from habitus.tasks.targets import Target, TargetSpec

REFERENCE_USERS, EXPLAINED_USERS, DRIVERS = 1000, 100, 10
USUAL_ROWS = 32
LAUNCH = "launch"
FOREGONE, MAX_FOREGONE = 0.99, 0.9  # a probability; and of the users, for those to be unusual


class Scores(NamedTuple):
    scores: np.ndarray  # a probability or an expected number; of several classes, the likeliest's
    classes: np.ndarray | None = None  # the likeliest
    interval: tuple[np.ndarray, np.ndarray] | None = None


class FittedTask(Fitted):
    name: str
    question: str
    task_type: TaskType
    classes: list[str]
    outcomes: tuple[str, str]
    bounds: tuple[float, float]  # of a score: it has the sign that all the labels had
    attribute: str | None
    is_from_log: bool  # whether `make_task` can make it again, from a log alone
    target: Target | None = None  # of a task about items
    nearest: str = ""  # the items that most resemble it, by a table of items
    shared_verb: str | None = None  # such as "adopt", if it was fitted with a table of targets
    blocks: list[str]
    blends: list[Blend]  # one; or with over two classes, one for each
    extrapolation: Extrapolation | None = None
    rows: int
    positives: int  # in the training rows; of numbers, those that are not 0
    is_calibrated: bool
    # Of the users who were eligible at the cutoff:
    usual: Array = np.zeros(0)  # [blends, topics]: the mean contributions
    drivers: dict[str, float] = Field(default={})  # the topics that move scores most
    references: list[Reference] = Field(default=[])
    associations: Associations = Associations(lifts=[], alike=[], related=[])

    @classmethod
    def fit(
        cls,
        training: TrainingSet,
        features: PredictorFeatures,
        task: Task,
        pooled: PooledModels | None,
    ) -> Self:
        blocks = list(training.table.blocks)
        outcomes, labels = training.outcomes(task), training.labels
        link = outcomes[0].link
        design = _design(features, task, training, blocks, link, pooled)
        if not np.ptp(labels) and design.forecast is None and not design.pooled:
            value = f"{labels[0]:g}" if task.is_regression else repr(task.classes[int(labels[0])])
            remedy = "Give more labels" if isinstance(task, GivenTask) else "Try another --horizon"
            raise HabitusError(
                f"All {len(labels):,} earlier examples of {task.name} have the label {value}, so "
                f"there is nothing to learn from. {remedy}."
            )
        blends = [Blend.fit(each, design, training.older, training.latest) for each in outcomes]
        fitted = cls(
            name=task.name, question=task.describe(), task_type=task.task_type,
            classes=list(task.classes), attribute=task.attribute, outcomes=task.outcomes,
            bounds=_bounds(labels), target=task.target if isinstance(task, ItemTask) else None,
            is_from_log=isinstance(task, UserTask), blocks=blocks, blends=blends, rows=len(labels),
            positives=int(np.count_nonzero(labels)),
            is_calibrated=bool(np.ptp(labels[training.windows == 0])),
        )  # fmt: skip
        if isinstance(task, UserTask) and features.spec.stretch > 1 and len(blends) == 1:
            fitted.extrapolation = Extrapolation.fit(features, task, link)
        if isinstance(task, UserTask) and task.is_binary:
            blends[0].intercept += task.log_odds_shift()
        if isinstance(task, ItemTask) and pooled and pooled.launches:
            is_needed = isinstance(task.name, TargetSpec) or pooled.launches.weight(task)
            if is_needed and (line := pooled.launches.fit(task, training.table.names(blocks), 0)):
                blends[0].members[LAUNCH] = line
            if not isinstance(task.name, TargetSpec):
                fitted.use_resemblance(features, task)
        if isinstance(task, GivenTask) or not len(now := reference_rows(features, task)):
            now = training.table.rows[training.latest][:REFERENCE_USERS]
        table = features.table(task, now, blocks)
        fitted.keep_rate(task, table)
        fitted._describe_users(table)
        return fitted

    def use_resemblance(self, features: PredictorFeatures, task: ItemTask) -> None:
        """What a table of items says of this task's own target."""
        if not ((affinity := features.spec.affinity) and affinity.nearest):
            return
        self.nearest, blend = affinity.nearest[affinity.targets.index(task.target)], self.blends[0]
        weight = LaunchModels.weight(task) * (LAUNCH in blend.members)
        if not weight or not len(rows := reference_rows(features, task)):
            return
        # The order of the users changes, and their mean score does not.
        now = features.table(task, rows, self.blocks)
        x = now.matrix(self.blocks)
        means, mixed = blend.link.mean(blend.outputs(x)), blend.mixed(LAUNCH, weight)
        mixed.intercept += blend.link.level(mixed.outputs(x), means, np.ones(len(x)))
        self.blends = [mixed]
        self.centre_reasons(now)

    def centre_reasons(self, table: FeatureTable) -> None:
        """On a few users, for one of many targets."""
        self.usual = np.zeros(0)
        self.usual = self.explain(table[:USUAL_ROWS]).contributions.mean(axis=0)[None]

    @property
    def spec(self) -> str:
        """What `make_task` makes it from."""
        if self.shared_verb and self.target:
            return TargetSpec.of(self.shared_verb, self.target)
        return self.name

    def task_in(self, context: TaskContext) -> Task:
        """Labels that were given are not needed again: anyone with a history is then eligible."""
        if self.is_from_log:
            return make_task(self.spec, context)
        task = Task(self.name, context)
        task.attribute = self.attribute
        return task

    def score(self, table: FeatureTable) -> Scores:
        x, first = table.matrix(self.blocks), self.blends[0]
        means = np.array([b.shift + b.scale * b.link.mean(b.outputs(x)) for b in self.blends])
        if len(means) > 1:
            return Scores(means.max(axis=0) / means.sum(axis=0), means.argmax(axis=0))
        if self.extrapolation and self.extrapolation.exponent == 1 and first.link is Link.LOG:
            # Histories are now longer than any that the trees saw, and they flatten the largest.
            estimate = x[:, [name.key for name in table.names(self.blocks)].index(EXPECTED_AMOUNT)]
            means = (means + estimate.clip(0)) / 2
        found = [means[0], *(first.intervals.around(means[0]) if first.intervals else ())]
        if self.extrapolation:
            growth = table.blocks["activity"].column(*GROWTH)[table.indices]
            found = [self.extrapolation.apply(each, growth, first.link) for each in found]
        found = [each.clip(*self.bounds) for each in found]
        return Scores(found[0], interval=(found[1], found[2]) if found[1:] else None)

    def explain(self, table: FeatureTable, classes: np.ndarray | None = None) -> Explanation:
        """How far each topic moves each row's z from a usual user's; for a row's own class."""
        x, names = table.matrix(self.blocks), table.names(self.blocks)
        alike = ALIKE._replace(subject=self.nearest, phrase=ALIKE.phrase * bool(self.nearest))
        names = [name._replace(topic=alike) if name.topic == ALIKE else name for name in names]
        if self.target and self.target.kind != "item":
            names = [name._replace(topic=_reworded(name.topic, self.target)) for name in names]
        classes = np.zeros(len(x), int) if classes is None else classes
        topics, summing = by_topic(names)
        parts = np.zeros((len(x), len(topics)))
        for index in np.unique(classes).tolist():
            at = classes == index
            parts[at] = self.blends[index].contributions(x[at]) @ summing
            parts[at] -= self.usual[index] if self.usual.size else 0
        return Explanation(topics, parts, x, names, classes)

    def keep_rate(self, task: Task, now: FeatureTable) -> None:
        """Since a gap, everyone looks less active than they were. So their mean score is held at
        the mean label of the last window before it."""
        context, blend = task.context, self.blends[0]
        if not isinstance(task, UserTask) or len(self.blends) > 1:
            return
        if gap := context.span.gap_in(context.train_cutoff, context.cutoff):
            console.print(f"{task.name}: learning from before {gap}.")
            if (then := task.label_table(context.train_cutoff).labels).any():
                z, mean = (
                    blend.outputs(now.matrix(self.blocks)),
                    (then.mean() - blend.shift) / blend.scale,
                )
                blend.intercept += blend.link.level(z, np.full(len(z), mean), np.ones(len(z)))

    def _describe_users(self, now: FeatureTable) -> None:
        some = now[:: math.ceil(len(now) / EXPLAINED_USERS)]
        explained = [self.explain(some, np.full(len(some), i)) for i in range(len(self.blends))]
        parts = np.array([each.contributions for each in explained])
        # Beside users who are plainly gone, one who is merely likely to go would seem safe.
        is_foregone = (self.task_type is TaskType.BINARY) & (self.score(some).scores > FOREGONE)
        self.usual = parts[:, ~is_foregone | (is_foregone.mean() > MAX_FOREGONE)].mean(axis=1)
        sizes = np.abs(parts - parts.mean(axis=1, keepdims=True)).mean(axis=(0, 1))
        top = [i for i in np.argsort(-sizes, kind="stable")[:DRIVERS] if sizes[i] > 0]
        topics = explained[0].topics
        self.drivers = {topics[i].title: float(sizes[i] / sizes.sum()) for i in top}
        x, names = now.matrix(self.blocks), now.names(self.blocks)
        self.references = Reference.for_topics([topics[i] for i in top], x, names)
        self.associations = Associations.fit(
            x, names, np.array([b.outputs(x) for b in self.blends])
        )


def is_eligible(task: Task, history: HistoryWindow) -> np.ndarray:
    if isinstance(task, UserTask):
        return task.eligible(history)
    return (history.lengths > 0) & task.context.is_among(history)


def eligible_rows(task: Task) -> LabelTable:
    """At the context's cutoff. Their labels are not known."""
    context = task.context
    users = np.flatnonzero(is_eligible(task, HistoryWindow.before(context.store, context.cutoff)))
    return LabelTable.of(users, context.cutoff, np.full(len(users), np.nan), task.item)


def reference_rows(features: PredictorFeatures, task: Task) -> LabelTable:
    """A sample of the `eligible_rows`."""
    rows = eligible_rows(task)
    return rows[np.argsort(features.priorities[rows.users])[:REFERENCE_USERS]]


def _reworded(topic: Topic, target: Target) -> Topic:
    if not (topic in (OWN, CATEGORY) or topic.subject.endswith(" of this item")):
        return topic
    texts = topic.title, topic.phrase, topic.subject, topic.absent, topic.otherwise
    title, phrase, subject, absent, otherwise = map(target.reworded, texts)
    return Topic(title, phrase, subject, absent, topic.is_watched, otherwise)


def _bounds(labels: np.ndarray) -> tuple[float, float]:
    if labels.min() >= 0:
        return 0, np.inf
    return -np.inf, (np.inf if labels.max() > 0 else 0)


def _design(
    features: PredictorFeatures,
    task: Task,
    training: TrainingSet,
    blocks: list[str],
    link: Link,
    pooled: PooledModels | None,
) -> Design:
    names = training.table.names(blocks)
    index = {name: column for column, name in enumerate(names)}
    forecast = index.get(Feature(LEARNED, "forecast"))
    estimates = {Link.LOGIT: RETURN_ODDS, Link.LOG: Feature(outcome_topic(task), EXPECTED_AMOUNT)}
    further = [block for block in blocks if block.startswith(FURTHER)]
    return Design(
        features=[
            column for column, name in enumerate(names) if column != forecast and name != GROWTH
        ],
        rule=[index[name] for name in training.table.names(["rule"])],
        estimate=index.get(estimates[link]) if link in estimates else None,
        further=[index[name] for name in training.table.names(further)],
        season=training.season,
        forecast=forecast,
        forecast_saw_labels=bool(
            features.model and features.model.saw(int(training.table.rows.cutoffs.max()))
        ),
        pooled=partial(pooled.fit, task, names) if pooled and isinstance(task, ItemTask) else None,
    )

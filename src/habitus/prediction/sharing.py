"""One ensemble for many targets, fitted to pairs of user and target.

The features say how a user stands with a target, and not which target it is, so what the common
ones teach holds for a rare or new one. Each target has only an intercept of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np
from joblib import Parallel, cpu_count, delayed

from habitus.prediction.ensemble.links import Link
from habitus.prediction.features.affinity import TARGETS_AT_ONCE
from habitus.prediction.features.builder import FeatureTable
from habitus.prediction.features.named import Features
from habitus.prediction.features.predictor_features import PredictorFeatures
from habitus.prediction.fitted_task import REFERENCE_USERS, FittedTask, reference_rows
from habitus.prediction.pooling import PooledModels
from habitus.prediction.reasons import Associations
from habitus.prediction.training_set import (
    MAX_ROWS_PER_WINDOW,
    TrainingSet,
    earlier_cutoffs,
    nobody_to_learn_from,
    sample,
    shuffled,
)
from habitus.progress import console
from habitus.tasks.base import LabelTable, Task
from habitus.tasks.items import ItemTask
from habitus.tasks.targets import TargetSpec

PAIRS_PER_WINDOW = 25_000
LEVEL_ROWS = 800  # for each target, to fit its intercept


class _Sample(NamedTuple):
    """One target's rows in one window."""

    task: ItemTask
    table: FeatureTable
    offset: float  # what sampling by label has added to the log-odds


def prepare_together(features: PredictorFeatures, task: ItemTask, pooled: PooledModels) -> None:
    """Fills the caches that `fit_together` will read, and that need no pre-trained model."""
    assert features.spec.affinity
    pooled.line(task, 0)
    latest = earlier_cutoffs(features.context, True)[0]
    for first in range(0, len(features.spec.affinity.targets), TARGETS_AT_ONCE):
        features.affinity(latest, first)


def fit_together(
    features: PredictorFeatures, tasks: Sequence[Task], pooled: PooledModels, has_vectors: bool
) -> Iterator[FittedTask]:
    """The tasks ask one question, each about its own target."""
    items = [task for task in tasks if isinstance(task, ItemTask)]
    spec = items[0].name
    assert isinstance(spec, TargetSpec)
    blocks = features.blocks_for(items[0]) + ["learned"] * has_vectors
    batches = list(batched(items, TARGETS_AT_ONCE))
    if not (samples := _training_samples(features, batches, blocks)):
        raise nobody_to_learn_from(f"{spec.verb} with any of the targets", features.context)
    # What is measured on one task, such as drift, is measured on the one with most to go by.
    main = max(samples, key=lambda each: each.table.rows.labels.sum()).task
    training = _training_set(features, samples, blocks, pooled)
    del samples
    training = training.with_further(features, main)
    blocks = list(training.table.blocks)
    shared = FittedTask.fit(training, features, main, pooled)
    shared.shared_verb = spec.verb
    latest = training.table[training.latest]
    usual = latest[:: 1 + len(latest) // REFERENCE_USERS]
    x = usual.matrix(blocks)
    shared.associations = Associations.fit(
        x, usual.names(blocks), shared.blends[0].outputs(x)[None]
    )
    del training, latest, usual

    cutoff = earlier_cutoffs(features.context, True)[0]
    fitted: dict[ItemTask, FittedTask] = {}
    for batch in batches:
        found = list(_samples(features, batch, cutoff, blocks, LEVEL_ROWS))
        jobs = (delayed(_with_own_level)(shared, each) for each in found)
        levelled = Parallel(min(cpu_count(), 8), prefer="threads")(jobs)
        fitted |= dict(zip((each.task for each in found), levelled, strict=True))
    known = [each.blends[0].intercept for each in fitted.values() if each.is_calibrated]
    for task in items:
        own = fitted.get(task) or _copy(shared)
        is_released = (features.context.store.time[task.uses] < features.context.cutoff).any()
        if not (task in fitted and is_released):  # so it is taken to be like the others
            own.is_calibrated = False
            if known:
                own.blends[0].intercept = float(np.median(known))
        yield _finished(own, features, task, is_main=task is main)


def _training_samples(
    features: PredictorFeatures, batches: Sequence[Sequence[ItemTask]], blocks: Sequence[str]
) -> list[_Sample]:
    """Each window has another batch of the targets, so more targets take no longer to fit."""
    samples: list[_Sample] = []
    cutoffs = earlier_cutoffs(features.context, True)
    full = [batch for batch in batches if 2 * len(batch) > len(batches[0])]
    for index, cutoff in enumerate(cutoffs):
        first = max(index, index * len(full) // len(cutoffs)) % len(full)
        for batch in (*full[first:], *batches):  # the first that anyone was eligible for
            limit = min(MAX_ROWS_PER_WINDOW, PAIRS_PER_WINDOW // len(batch))
            needed = [block for block in blocks if block != "forecast" or not samples]
            if found := list(_samples(features, batch, cutoff, needed, limit, len(samples))):
                samples += found
                break
    return samples


def _samples(
    features: PredictorFeatures,
    tasks: Sequence[ItemTask],
    cutoff: int,
    blocks: Sequence[str],
    limit: int,
    turn: int | None = None,
) -> Iterator[_Sample]:
    """With a `turn`, each target has other users: trees could learn a few by heart."""
    parts = []
    for index, task in enumerate(tasks):
        if len(rows := task.label_table(cutoff)):
            rows = shuffled(rows, features, 0 if turn is None else turn + index)
            parts.append((task, *sample(rows, task, limit, limit // 2)))
    if parts:
        features.expect(LabelTable.concatenate([rows for _, rows, _, _ in parts]))
    for task, rows, _, offset in parts:
        yield _Sample(task, features.table(task, rows, blocks), offset)


def _training_set(
    features: PredictorFeatures,
    samples: Sequence[_Sample],
    blocks: Sequence[str],
    pooled: PooledModels,
) -> TrainingSet:
    """Each target's popularity in each window is taken out beforehand, as an offset, so that the
    models learn only which users it was."""
    first = samples[0]
    prior = pooled.fit(first.task, first.table.names(blocks), 0)
    tables, offsets = [], []
    for _, table, _ in samples:
        own, labels = dict(table.blocks), table.rows.labels
        if "forecast" in blocks and "forecast" not in own:  # it is only for the latest window
            names = first.table.blocks["forecast"].names
            own["forecast"] = Features(np.full((len(table), 1), np.nan, np.float32), names)
        x = replace(table, blocks=own).matrix(blocks)
        z = prior.outputs(x) if prior else np.zeros(len(x))
        if "forecast" in own:  # which is known only up to a constant for each target
            own["forecast"].matrix[:] += z.mean() - own["forecast"].matrix.mean()
        tables.append(own)
        offsets.append(np.full(len(z), Link.LOGIT.level(z, labels, np.ones(len(z)))))
    rows = LabelTable.concatenate([each.table.rows for each in samples])
    stacked = {block: Features.stack(own[block] for own in tables) for block in blocks}
    table = FeatureTable(rows, stacked, np.arange(len(rows)))
    weights = np.ones(len(rows))
    return TrainingSet.of_windows(features.context, table, weights, np.concatenate(offsets))


def _copy(shared: FittedTask) -> FittedTask:
    """With the same models, and a level that may be changed."""
    return shared.model_copy(update={"blends": [shared.blends[0].model_copy()]})


def _with_own_level(shared: FittedTask, latest: _Sample) -> FittedTask:
    own, table = _copy(shared), latest.table
    blend, labels = own.blends[0], table.rows.labels
    z = blend.outputs(table.matrix(own.blocks)) + latest.offset
    blend.intercept += Link.LOGIT.level(z, labels, np.ones(len(z)))
    own.is_calibrated = bool(np.ptp(labels))
    own.centre_reasons(table)
    return own


def _finished(
    own: FittedTask, features: PredictorFeatures, task: ItemTask, is_main: bool
) -> FittedTask:
    own.name, own.target, own.outcomes = str(task.name), task.target, task.outcomes
    own.references = own.references if is_main else []
    own.use_resemblance(features, task)
    own.blends[0].intercept += task.log_odds_shift()
    context = task.context
    has_gap = context.span.gap_in(context.train_cutoff, context.cutoff)
    if has_gap and len(now := reference_rows(features, task)[:LEVEL_ROWS]):
        with console.capture():  # the fit has said so once
            own.keep_rate(task, features.table(task, now, own.blocks))
    return own

"""Which of a task's rows train a head and which test it, for each seed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from habitus.errors import HabitusError
from habitus.instants import format_instant
from habitus.progress import console
from habitus.tasks.base import LabelTable, Task, TimedTask
from habitus.tasks.given import GivenTask

FOLDS = 5
RARE, NEGATIVES_PER_POSITIVE = 0.1, 2
LATEST_FRACTION = 0.25  # of labels with their own cutoffs, tested on when no --at is given


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    negative_rate: float = 1  # the fraction of the negatives that training keeps


@dataclass(frozen=True)
class TaskSplits:
    """A task's rows, and for each seed the indices of those that train and those that test."""

    task: Task
    rows: LabelTable
    splits: list[Split]
    train_cutoff: int
    test_cutoff: int  # the earliest

    @property
    def tested(self) -> np.ndarray:
        """The rows that some seed tests on, in order."""
        return np.unique(np.concatenate([split.test for split in self.splits]))

    @property
    def is_by_time(self) -> bool:
        return self.train_cutoff < self.test_cutoff


def split_task(
    task: Task, seeds: int, most_users: int, reserved_only: bool, vectors_from: int | None = None
) -> TaskSplits:
    """With `reserved_only`, a task split by user is tested on the fifth that fine-tuning leaves.
    A timed task is split by user if there are no vectors yet at its training cutoff."""
    context, cutoff = task.context, _dividing_cutoff(task)
    if isinstance(task, TimedTask):
        context.windows.check_closed(context.store.span(), context.cutoff)
        rows = task.label_table(context.cutoff)
        if vectors_from is not None and context.train_cutoff < vectors_from and len(rows):
            cutoff = None
        else:
            rows = LabelTable.concatenate([_training_rows(task), rows])
    else:
        assert isinstance(task, GivenTask)
        rows = task.rows
    if len(users := np.unique(rows.users)) > most_users:
        console.print(f"{task.name}: taking {most_users:,} of {len(users):,} users (--most-users).")
        drawn = users[np.argsort(context.users.hash_uniform(users, "sample"))[:most_users]]
        rows = rows[np.isin(rows.users, drawn)]
    if cutoff is None:
        splits = _by_user(task, rows, seeds, reserved_only)
        cutoffs = (int(rows.cutoffs.min()),) * 2
    else:
        is_timed = isinstance(task, TimedTask)
        cutoffs = context.train_cutoff if is_timed else cutoff - context.windows.horizon, cutoff
        sides = rows.cutoffs <= cutoffs[0], rows.cutoffs >= cutoff
        splits = [Split(np.flatnonzero(sides[0]), np.flatnonzero(sides[1]))] * seeds
    for split in splits:
        _check_classes(task, rows[split.train], "train")
        _check_classes(task, rows[split.test], "test")
    splits = [_downsample_negatives(task, rows, split, seed) for seed, split in enumerate(splits)]
    # Features are computed only for the rows that some seed uses.
    used = np.unique(np.concatenate([part for split in splits for part in split[:2]]))
    splits = [
        Split(np.searchsorted(used, s.train), np.searchsorted(used, s.test), s.negative_rate)
        for s in splits
    ]
    return TaskSplits(task, rows[used], splits, *cutoffs)


def tuning_rows(task: Task, seed: int) -> tuple[LabelTable, int, bool]:
    """The rows that fine-tuning may train on, the time by which their labels are settled, and
    whether they were chosen by user and not by time."""
    cutoff = _dividing_cutoff(task)
    if not isinstance(task, GivenTask):
        assert isinstance(task, TimedTask)
        rows = _training_rows(task)
    elif cutoff is None:
        rows = task.rows[~_is_reserved(task, task.rows)]
    else:
        rows = task.rows[task.rows.cutoffs + task.context.windows.horizon <= cutoff]
    _check_classes(task, rows, "train")
    every = np.arange(len(rows))
    rows = rows[_downsample_negatives(task, rows, Split(every, every), seed).train]
    return rows, cutoff or int(rows.cutoffs.max()), cutoff is None


def _training_rows(task: TimedTask) -> LabelTable:
    context, cutoff = task.context, task.context.train_cutoff
    if cutoff <= context.span.first:
        raise HabitusError(
            f"Heads would train at {format_instant(cutoff)}, a horizon before the cutoff, but the "
            f"log starts at {format_instant(context.span.first)}. Give a later --at or a "
            "shorter --horizon."
        )
    return task.label_table(cutoff)


def _dividing_cutoff(task: Task) -> int | None:
    """The test cutoff, unless the task has no rows on one side of it and must be split by user."""
    if not isinstance(task, GivenTask):
        return task.context.cutoff
    context, cutoffs, cutoff = task.context, task.rows.cutoffs, task.context.cutoff
    if not context.is_dated:
        cutoff = int(np.quantile(cutoffs, 1 - LATEST_FRACTION, method="higher"))
    return cutoff if cutoffs.min() + context.windows.horizon <= cutoff <= cutoffs.max() else None


def _is_reserved(task: Task, rows: LabelTable) -> np.ndarray:
    return task.context.users.hash_uniform(rows.users, "reserved") < 1 / FOLDS


def _downsample_negatives(task: Task, rows: LabelTable, split: Split, seed: int) -> Split:
    """Where positives are rare, keeps two negatives for each, as the paper does."""
    is_positive = rows.labels[split.train] == 1
    if not task.is_binary or is_positive.mean() >= RARE:
        return split
    negatives = split.train[~is_positive]
    count = NEGATIVES_PER_POSITIVE * is_positive.sum()
    kept = np.random.default_rng(seed).choice(negatives, count, replace=False)
    train = np.sort(np.append(split.train[is_positive], kept))
    return split._replace(train=train, negative_rate=int(count) / len(negatives))


def _check_classes(task: Task, rows: LabelTable, purpose: str) -> None:
    if len(np.unique(rows.labels)) > 1:
        return
    found = f"{len(rows):,} rows with one value"
    if not task.is_regression:
        counts = np.bincount(rows.labels.astype(int), minlength=len(task.classes))
        found = ", ".join(f"{n:,} {name!r}" for name, n in zip(task.classes, counts, strict=True))
    when = f" at {format_instant(rows.cutoffs[0])}" if len(rows) else ""
    is_given = isinstance(task, GivenTask)
    remedy = "Give more labels." if is_given else "Try a longer --horizon or another --at."
    raise HabitusError(f"{task.name} has only one class to {purpose} on{when}: {found}. {remedy}")


def _by_user(task: Task, rows: LabelTable, seeds: int, reserved_only: bool) -> list[Split]:
    """Each seed tests on another fifth of the users."""
    if reserved_only:
        tests = [_is_reserved(task, rows)] * seeds
    else:
        users, user = np.unique(rows.users, return_inverse=True)
        # Dealt out in turn within each class, so that every fifth has its part of a rare one.
        label = np.zeros(len(users))
        np.maximum.at(label, user, 0 if task.is_regression else rows.labels)
        tests = []
        for seed in range(seeds):
            draws = task.context.users.hash_uniform(users, f"folds {seed // FOLDS}")
            tests.append((np.argsort(np.lexsort((draws, label))) % FOLDS == seed % FOLDS)[user])
    return [Split(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in tests]

"""Cuts scores down as they are made: to each task's best users, or to one offer for each user."""

from collections.abc import Sequence
from itertools import repeat
from tempfile import TemporaryFile
from typing import Protocol, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from habitus.errors import HabitusError
from habitus.prediction.assignment import INELIGIBLE, assign
from habitus.prediction.fitted_task import FittedTask
from habitus.prediction.scoring import BEST_FIRST, Keep, TaskScores
from habitus.tasks.targets import Target


class Scorer(Protocol):
    """`score_users`, for given eligible users and with no reasons."""

    def __call__(self, *, keep: Keep) -> list[TaskScores]: ...


class AssignmentSummary(TypedDict):
    users: int  # who were given an offer
    expected_total: float
    upper_bound: float  # on that total, for any assignment


def check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise HabitusError("--top must be at least 1.")


def best_users(score: Scorer, top: int) -> list[TaskScores]:
    def keep(_: int, scores: pa.Table) -> pa.Table:
        return scores.take(pc.sort_indices(scores, BEST_FIRST)[:top])  # a slice would hold them all

    return score(keep=keep)


def assigned_users(
    score: Scorer, tasks: Sequence[FittedTask], users: int, top: int | None
) -> tuple[list[TaskScores], AssignmentSummary]:
    """Every score is needed at once, so they wait in a temporary file."""
    targets = check_offers([task.target for task in tasks])
    capacities = [top or users if each.capacity is None else each.capacity for each in targets]
    with TemporaryFile() as file:
        row = np.full(len(tasks), INELIGIBLE, np.float32).tobytes()
        file.writelines(repeat(row, users))  # so that a full disk is an error, and not a crash
        file.flush()
        matrix = np.memmap(file, np.float32, "r+", shape=(users, len(tasks)))

        def keep(index: int, scores: pa.Table) -> pa.Table:
            matrix[scores["row"].to_numpy(), index] = scores["score"].to_numpy()
            return scores.schema.empty_table()

        found = score(keep=keep)
        offers, total, bound = assign(matrix, np.array([min(each, users) for each in capacities]))
        for index, scores in enumerate(found):
            rows = np.flatnonzero(offers == index)
            columns = [rows, np.ones(len(rows), bool), matrix[rows, index].astype(float)]
            found[index] = scores._replace(table=pa.table(columns, schema=scores.table.schema))
    return found, {
        "users": sum(len(scores.table) for scores in found),
        "expected_total": round(total, 2),
        "upper_bound": round(float(bound), 2),
    }


def check_offers(targets: Sequence[Target | None]) -> list[Target]:
    """Each task's target is an offer."""
    offers = list(filter(None, targets))
    if len(set(offers)) < len(targets):
        raise HabitusError(
            "--assign chooses among offers, so each task must be about an item or a set of its "
            "own. Give one task with --targets: `use` covers both those who adopt and who return."
        )
    return offers

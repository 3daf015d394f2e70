"""The past cutoffs that a task can be tested at, latest first."""

from typing import NamedTuple

import numpy as np

from habitus.errors import HabitusError
from habitus.instants import DAY, format_days, format_instant
from habitus.prediction.extrapolation import MIN_SPAN
from habitus.tasks.context import TaskContext
from habitus.tasks.given import GivenTask


class Period(NamedTuple):
    cutoff: int  # of the fit
    last: int  # the latest cutoff of a row that the fit is tested on


def timed_periods(context: TaskContext, count: int) -> list[Period]:
    """A horizon apart, from the context's cutoff back, and passing over those that a gap spoils."""
    windows, latest = context.windows, context.cutoff
    windows.check_closed(context.store.span(), latest)
    span = context.store.span(latest + windows.horizon)
    # With a shorter history it would extrapolate, which says little about a fit on the full log.
    earliest = span.first + int(MIN_SPAN * windows.horizon)
    periods = [Period(latest, latest)]
    for cutoff in range(latest - windows.horizon, earliest, -windows.horizon):
        if len(periods) == count:
            break
        if not windows.spoiling_gap(span, cutoff):
            periods.append(Period(cutoff, cutoff))
    return periods


def given_periods(task: GivenTask, count: int, latest: int | None) -> list[Period]:
    """Each has the labels of up to a horizon, and is fitted at the earliest of their cutoffs."""
    cutoffs, horizon = np.unique(task.rows.cutoffs), task.context.windows.horizon
    if len(cutoffs) == 1:
        raise HabitusError(
            f"{task.name} cannot be backtested, since its labels are all from one time. Give each "
            "row's cutoff in a column `at`, or test on held-out users with `evaluate`."
        )
    first, left = cutoffs[0], cutoffs if latest is None else cutoffs[cutoffs <= latest]
    left = left[left >= first + horizon]
    periods: list[Period] = []
    while len(left) and len(periods) < count:
        start = np.searchsorted(left, left[-1] - horizon, "right")
        periods.append(Period(int(left[start]), int(left[-1])))
        left = left[:start]
    if not periods:
        raise HabitusError(
            f"{task.name} cannot be backtested: its first labels are settled at "
            f"{format_instant(first + horizon)}, {format_days(horizon / DAY)} after their cutoff, "
            "and none is left to test on from then. Give later labels, or a later --at."
        )
    return periods

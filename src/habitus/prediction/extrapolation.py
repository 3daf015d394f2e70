"""Answers for a horizon that is too long to learn, from a shorter one.

Buy till you die says by what factor g a user's visits grow from the one to the other. An amount is
multiplied by g^k, and so is the hazard of a yes-or-no outcome. k is measured, from how the labels
grow between half the shorter horizon and all of it: 1 for a sum, and near 0 for a mean.
"""

import numpy as np

from habitus.errors import HabitusError
from habitus.instants import DAY
from habitus.prediction.ensemble.links import Link
from habitus.prediction.features.predictor_features import PredictorFeatures
from habitus.prediction.features.rates import visit_summary
from habitus.prediction.fitted import Fitted
from habitus.tasks.base import UserTask
from habitus.tasks.context import TaskContext
from habitus.tasks.windows import rounded

# A horizon is learned if the log is longer by this factor; else this fraction of the log is.
MIN_SPAN, FRACTION = 1.5, 1 / 3
SAMPLED_USERS = 5000


def learnable_horizon(context: TaskContext) -> int:
    span, horizon = context.span.last - context.span.first, context.windows.horizon
    if not span:
        raise HabitusError(
            "All the events before the cutoff are at one time, so there is no earlier outcome to "
            "learn from. Check the time column, and the cutoff."
        )
    if span >= MIN_SPAN * horizon:
        return horizon
    shorter = rounded(span * FRACTION)
    return shorter // (7 * DAY) * 7 * DAY if shorter >= 14 * DAY else shorter


class Extrapolation(Fitted):
    exponent: float  # k
    is_falling: bool  # as churn does, with a longer horizon

    @classmethod
    def fit(cls, features: PredictorFeatures, task: UserTask, link: Link) -> "Extrapolation":
        context = task.context
        cutoff, horizon = context.train_cutoff, context.windows.horizon
        rows, halves = (task.label_table(cutoff, length) for length in (horizon, horizon // 2))
        means = np.array([halves.labels.mean(), rows.labels.mean()]) if len(halves) else np.ones(2)
        is_falling = link is Link.LOGIT and means[1] < means[0]
        if link is Link.LOGIT:
            means = -np.log((means if is_falling else 1 - means).clip(1e-6))
        if means.min() <= 0:
            return cls(exponent=0, is_falling=is_falling)
        activity = features.table(task, rows[:: 1 + len(rows) // SAMPLED_USERS], ["activity"])
        summary = visit_summary(activity.blocks["activity"], features.counts.horizon)
        half, whole = (features.btyd(cutoff).forecast(*summary, n)[2].sum() for n in (0.5, 1))
        exponent = np.log(means[1] / means[0]) / np.log(whole / half)
        # Two halves of a window differ by chance too, so what is nearly a sum is taken for one.
        exponent = 1 if exponent > 0.7 and link is not Link.LOGIT else np.clip(exponent, 0, 1)
        return cls(exponent=float(exponent), is_falling=bool(is_falling))

    def apply(self, scores: np.ndarray, growth: np.ndarray, link: Link) -> np.ndarray:
        """`growth` is log g."""
        factor = np.exp(self.exponent * growth)
        if link is not Link.LOGIT:
            return scores * factor
        return scores**factor if self.is_falling else 1 - (1 - scores) ** factor

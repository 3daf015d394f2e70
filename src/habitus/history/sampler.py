"""What the trainer asks of any source of training examples."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import numpy as np

from habitus.errors import HabitusError
from habitus.history.batch import Batch
from habitus.history.views import View
from habitus.history.window import HistoryWindow

Cuts = Literal["auto", "last"] | int

# With `cuts=auto`, a small log gives several cuts a user, for an epoch of about this many.
AUTO_EPOCH_EXAMPLES = 16_384


class BatchPlan(NamedTuple):
    """What one batch is to be made of."""

    users: np.ndarray  # indices in the sampler's `history`
    cut: int | None = None  # if they share one


class Sampler(ABC):
    history: HistoryWindow
    per_epoch: np.ndarray  # each user's examples in an epoch

    def held_out(self, fraction: float, seed: int) -> np.ndarray:
        """Marks the users to validate on. At least one is left to train on."""
        users = len(self.history)
        return np.random.default_rng(seed).permutation(users) < min(fraction * users, users - 1)

    def epoch(self, users: np.ndarray, size: int, rng: np.random.Generator) -> list[BatchPlan]:
        """The examples of `users`, as batches of `size` in random order."""
        order = rng.permutation(np.repeat(users, self.per_epoch[users]))
        return [BatchPlan(order[first : first + size]) for first in range(0, len(order), size)]

    @abstractmethod
    def batch(self, plan: BatchPlan, view: View, rng: np.random.Generator) -> Batch: ...


def cuts_per_user(cuts: Cuts, choices: np.ndarray) -> np.ndarray:
    """How many cuts each user gives in an epoch, of the `choices` that they have."""
    if not choices.any():
        raise HabitusError(
            "No user has events at two different times before the cutoff, so there is nothing "
            "later to learn from. Check the user and time columns, and the cutoff."
        )
    limit = cuts if isinstance(cuts, int) else 1
    while (
        cuts == "auto"
        and limit < choices.max()
        and np.minimum(choices, limit).sum() < AUTO_EPOCH_EXAMPLES
    ):
        limit += 1 + limit // 16
    return np.minimum(choices, limit)

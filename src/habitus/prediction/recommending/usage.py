"""Each user's rhythm with each item, or each category, that they have used."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from habitus.prediction.features.affinity import ItemVisits
from habitus.ranges import places_in_runs, starts_run

NAME_BITS = 0xFFFF_FFFF  # of a key, which is `user << 32 | name`


@dataclass(frozen=True)
class Usage:
    """A row for each pair of user and name, sorted by both."""

    keys: np.ndarray
    rhythm: dict[str, np.ndarray]  # as `ItemVisits.use` gives it

    @classmethod
    def of(cls, visits: ItemVisits, names: np.ndarray) -> Self:
        """`names` has a number for each visit, or -1 to leave it out."""
        rows = np.flatnonzero(names >= 0)
        keys = visits.users[rows] << 32 | names[rows]
        order = np.argsort(keys, kind="stable")
        rows, keys = rows[order], keys[order]
        is_first = starts_run(keys)
        pairs = ItemVisits(
            int(is_first.sum()), is_first.cumsum() - 1, visits.items[rows], visits.categories[rows],
            visits.ages[rows], visits.days[rows], visits.pairs[rows],
        )  # fmt: skip
        return cls(keys[is_first], pairs.use(np.ones(len(rows), bool)))

    @property
    def users(self) -> np.ndarray:
        return self.keys >> 32

    @property
    def names(self) -> np.ndarray:
        return self.keys & NAME_BITS

    def first_ages(self, horizon: float) -> np.ndarray:
        """In horizons of so many days. That of a single visit is exact."""
        rhythm = self.rhythm
        return np.where(rhythm["visits"] == 1, rhythm["days"] / horizon, rhythm["first"])

    def at(self, keys: np.ndarray) -> dict[str, np.ndarray]:
        """The rhythm of some pairs. One that never occurs has no visits, and NaN for its times."""
        rows = find_sorted(self.keys, keys)
        return {
            name: np.insert(
                column, len(column), 0 if name in ("visits", "rate") else np.nan, axis=0
            )[rows]
            for name, column in self.rhythm.items()
        }


def split(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The users, and the names."""
    return keys >> 32, keys & NAME_BITS


def find_sorted(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of each among the sorted keys, or -1."""
    index = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[index] == wanted, index, -1)


def order_within(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """By group, and then from the highest score in single precision. Ties keep their order."""
    bits = (0 - scores.astype(np.float32)).view(np.int32).astype(np.int64)
    # One sort of integers that are in the same order takes a fraction of `lexsort`'s time.
    return np.argsort(
        (groups.astype(np.int64) << 32) + (bits ^ (bits >> 63 & 0x7FFF_FFFF)), kind="stable"
    )


def ranks_within(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """From 0 for the highest score in each group."""
    order = order_within(groups, scores)
    ranks = np.empty_like(order)
    ranks[order] = places_in_runs(groups[order])
    return ranks

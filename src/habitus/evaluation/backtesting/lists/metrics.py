"""How well each user's list foretold what they used."""

import numpy as np

from habitus.evaluation.backtesting.lists.rivals import places_in_lists
from habitus.prediction.recommending.usage import find_sorted, split


def measure_lists(
    listed: np.ndarray, used: np.ndarray, is_repeat: np.ndarray, size: int, top: int
) -> dict[str, np.ndarray]:
    """Each measure for each of `size` users, who all used something.

    `listed` has the lists' keys in order, and `used` the sorted keys that came true. A user with
    no repeats, or no discoveries, has NaN for their recall.
    """
    found, users = find_sorted(used, listed), split(used)[0]
    discounts, gains = 1 / np.log2(np.arange(top) + 2), np.zeros(len(used))
    gains[found[found >= 0]] = discounts[places_in_lists(listed)[found >= 0]]
    ideal = discounts.cumsum()[np.bincount(users, minlength=size).clip(max=top) - 1]

    def recall(among: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.bincount(users, among & (gains > 0), size) / np.bincount(users, among, size)

    overall = recall(np.ones(len(used), bool))
    return {
        "ndcg": np.bincount(users, gains, size) / ideal,
        "recall": overall,
        "hit_rate": 1.0 * (overall > 0),
        "repeat_recall": recall(is_repeat),
        "discovery_recall": recall(~is_repeat),
    }

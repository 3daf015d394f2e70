"""The codes of an event's token: its age, and a mask in place of its item."""

import torch
from torch import Tensor

from habitus.history.batch import Batch

AGES = 96  # how many codes `age_code` gives


def age_code(days: Tensor) -> Tensor:
    """Eight steps for each doubling: hours at first, and years at the end."""
    return (8 * (1 + days).log2()).long().clamp(max=AGES - 1) + 1


def hide_items(events: Batch, hidden: Tensor) -> dict[str, Tensor]:
    """Codes with a mask in place of the hidden events' item and category."""
    codes = {field: events.codes[field] * ~hidden for field in ("item", "category")}
    return codes | {"mask": hidden.long()}


def random_mask(events: Batch, probability: float) -> Tensor:
    """Marks each event with that probability."""
    return torch.rand_like(events.ages) < probability

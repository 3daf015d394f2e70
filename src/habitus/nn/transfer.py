"""Carries trained weights into a network that was built for a larger vocabulary."""

import torch
from torch import Tensor, nn


@torch.no_grad()
def carry(new: nn.Module, old: nn.Module) -> None:
    """A module whose rows move as the vocabulary grows says how, in a method `carry_over`."""
    if carry_over := getattr(type(new), "carry_over", None):
        carry_over(new, old)
    else:
        carry_in_place(new, old)


def carry_in_place(new: nn.Module, old: nn.Module) -> None:
    """Known names keep their codes, so a table with a row for each only gains rows at its end."""
    weights = old.state_dict()
    for name, tensor in new.state_dict().items():
        if "." not in name and name in weights:
            carry_rows(tensor, weights[name])
    known_children = dict(old.named_children())
    for name, child in new.named_children():
        if name in known_children:
            carry(child, known_children[name])


def carry_rows(new: Tensor, old: Tensor) -> None:
    (new[: len(old)] if new.ndim else new).copy_(old)

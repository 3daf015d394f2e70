"""A moving average of a network's weights, which is less noisy than its last ones."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


class MovingAverage:
    """With a decay of 0 it holds nothing, and changes nothing."""

    def __init__(self, module: nn.Module, decay: float, with_tables: bool = True) -> None:
        self._decay = decay
        tables = [part for part in module.modules() if isinstance(part, nn.Embedding)]
        skipped = set() if with_tables else {id(table.weight) for table in tables}
        self._parameters = {
            name: own for name, own in module.named_parameters() if decay and id(own) not in skipped
        }
        self.weights = {name: own.detach().clone() for name, own in self._parameters.items()}

    def update(self, step: int) -> None:
        fraction = max(1 - self._decay, 4 / (step + 3))  # over few steps at first, so as not to lag
        for name, own in self._parameters.items():
            self.weights[name].lerp_(own.detach(), fraction)

    @contextmanager
    def lent(self) -> Iterator[None]:
        """The network has the averages for a while."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for name, own in self._parameters.items():
            own.data, self.weights[name] = self.weights[name], own.data

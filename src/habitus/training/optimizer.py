"""Adam that touches only the rows of a sparse table that a batch has used."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

BETAS, EPSILON = (0.9, 0.999), 1e-8


class RowSparseAdam:
    """Adam for dense gradients, and lazy Adam for sparse ones, with state as named tensors.

    It equals torch's Adam and SparseAdam, which would be two optimisers to step and to save.
    """

    def __init__(
        self,
        module: nn.Module,
        rate_factor: Callable[[str], float],
        fractions: Mapping[str, Tensor] | None = None,
    ) -> None:
        """`fractions` say how much of a step each element of a parameter takes. One for a sparse
        table has the shape of a row."""
        self.rate_factor = rate_factor
        self.parameters = dict(module.named_parameters())
        for parameter in self.parameters.values():  # the fused pass reads memory in order
            parameter.data = parameter.data.contiguous()
        self._held = {
            name: 1 - f.to(self.parameters[name]) for name, f in (fractions or {}).items()
        }
        self.state = {
            f"{moment}.{name}": torch.zeros_like(parameter)
            for name, parameter in self.parameters.items()
            for moment in ("mean", "square")
        }

    @torch.no_grad()
    def step(self, number: int, learning_rate: float) -> None:
        """Applies and clears the gradients. Steps are numbered from 1."""
        by_factor: dict[float, list[tuple[Tensor, ...]]] = {}
        slowed = []
        for name, parameter in self.parameters.items():
            if (grad := parameter.grad) is None:
                continue
            tensors = (parameter, self.state[f"mean.{name}"], self.state[f"square.{name}"])
            factor = self.rate_factor(name)
            if grad.is_sparse:
                grad = grad.coalesce()
                rows = grad.indices()[0]
                parts = [tensor.index_select(0, rows) for tensor in tensors]
                _adam([(*parts, grad.values().contiguous())], number, learning_rate * factor)
                if name in self._held:
                    parts[0].lerp_(parameter.index_select(0, rows), self._held[name])
                for tensor, part in zip(tensors, parts, strict=True):
                    tensor.index_copy_(0, rows, part)
            else:
                by_factor.setdefault(factor, []).append((*tensors, grad))
                if name in self._held:
                    slowed.append((parameter, parameter.clone(), self._held[name]))
            parameter.grad = None
        for factor, group in by_factor.items():
            _adam(group, number, learning_rate * factor)
        for parameter, before, held in slowed:
            parameter.lerp_(before, held)


def _adam(group: list[tuple[Tensor, ...]], number: int, rate: float) -> None:
    """One fused pass. The class `torch.optim.Adam` would first import the compiler."""
    weights, means, squares, grads = map(list, zip(*group, strict=True))
    steps_done = list(weights[0].new_zeros(len(group)) + (number - 1))
    adam(
        weights, grads, means, squares, [], steps_done, fused=True, lr=rate, beta1=BETAS[0],
        beta2=BETAS[1], weight_decay=0, eps=EPSILON, amsgrad=False, maximize=False,
    )  # fmt: skip

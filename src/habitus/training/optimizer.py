"""Adam that touches only the rows of a sparse table that a batch has used."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

BETAS, EPSILON = (0.9, 0.999), 1e-8


class RowSparseAdam:
    """Adam for dense gradients, and lazy Adam for sparse ones, with state as named tensors.

    It equals torch's Adam and SparseAdam, which would be two optimisers to step and to save.
    """

    def __init__(self, module: nn.Module, rate_factor: Callable[[str], float]) -> None:
        self.rate_factor = rate_factor
        self.parameters = dict(module.named_parameters())
        self.state = {
            f"{moment}.{name}": torch.zeros_like(parameter)
            for name, parameter in self.parameters.items()
            for moment in ("mean", "square")
        }

    @torch.no_grad()
    def step(self, number: int, learning_rate: float) -> None:
        """Applies and clears the gradients. Steps are numbered from 1."""
        for name, parameter in self.parameters.items():
            if (grad := parameter.grad) is None:
                continue
            whole = (parameter, self.state[f"mean.{name}"], self.state[f"square.{name}"])
            rate = learning_rate * self.rate_factor(name)
            if grad.is_sparse:
                grad = grad.coalesce()
                rows = grad.indices()[0]
                parts = [tensor.index_select(0, rows) for tensor in whole]
                _adam(*parts, grad=grad.values(), number=number, learning_rate=rate)
                for tensor, part in zip(whole, parts, strict=True):
                    tensor.index_copy_(0, rows, part)
            else:
                _adam(*whole, grad=grad, number=number, learning_rate=rate)
            parameter.grad = None


def _adam(*tensors: Tensor, grad: Tensor, number: int, learning_rate: float) -> None:
    weights, mean, square = tensors
    mean.lerp_(grad, 1 - BETAS[0])
    square.mul_(BETAS[1]).addcmul_(grad, grad, value=1 - BETAS[1])
    spread = square.sqrt().div_((1 - BETAS[1] ** number) ** 0.5).add_(EPSILON)
    weights.addcdiv_(mean, spread, value=-learning_rate / (1 - BETAS[0] ** number))

"""The papers' two neural heads, on dense features."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

HIDDEN, FACTORS, BATCH_ROWS = 64, 8, 256
STEPS_PER_CHECK, MAX_CHECKS, PATIENCE = 20, 100, 5


class MLP(nn.Sequential):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(nn.Linear(width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))


class DeepFM(nn.Module):
    """Guo et al., 2017. Feature i is embedded as x_i v_i, for both the pairwise and deep parts."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.v = nn.Parameter(torch.randn(width, FACTORS) / width**0.5 / 4)
        self.linear, self.from_pairs = nn.Linear(width, outputs), nn.Linear(FACTORS, outputs, False)
        self.first = nn.Parameter(torch.randn(width, FACTORS, HIDDEN))
        self.deep = nn.Sequential(nn.ReLU(), MLP(HIDDEN, outputs))
        nn.init.zeros_(self.linear.weight)

    def pairs(self, x: Tensor) -> Tensor:
        """[B, factors]: the sum over i < j of x_i v_i ⊙ x_j v_j."""
        return ((x @ self.v) ** 2 - x**2 @ self.v**2) / 2

    def forward(self, x: Tensor) -> Tensor:
        # The deep part's first layer is linear in the embeddings, so they are never formed.
        hidden = x @ torch.einsum("if,ifh->ih", self.v, self.first)
        return self.linear(x) + self.from_pairs(self.pairs(x)) + self.deep(hidden)


def label_loss(outputs: Tensor, labels: Tensor) -> Tensor:
    """Squared error for one output, and cross-entropy for one for each class."""
    if outputs.shape[1] == 1:
        return F.mse_loss(outputs[:, 0].float(), labels.float())
    return F.cross_entropy(outputs.float(), labels.long())


def fit_network(
    network_type: Callable[[int, int], nn.Module],
    features: np.ndarray,
    labels: np.ndarray,
    classes: int,
    seed: int,
) -> Callable[[np.ndarray], np.ndarray]:
    """Trains until a held-out sixth of the rows stops improving."""
    x, y = torch.from_numpy(features), torch.from_numpy(labels)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = network_type(x.shape[1], classes or 1)
        optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=0.1)
        held_out, train = torch.randperm(len(x)).tensor_split([min(len(x) // 6 + 1, 4096)])
        best, least, waited = copy.deepcopy(network), np.inf, 0
        for _ in range(MAX_CHECKS):
            steps = min(STEPS_PER_CHECK, 1 + len(train) // BATCH_ROWS)
            for rows in train[torch.randint(len(train), (steps, BATCH_ROWS))]:
                optimizer.zero_grad()
                label_loss(network(F.dropout(x[rows], 0.2)), y[rows]).backward()
                optimizer.step()
            with torch.no_grad():
                loss = label_loss(network(x[held_out]), y[held_out]).item()
            if loss < least:
                best, least, waited = copy.deepcopy(network), loss, 0
            elif (waited := waited + 1) == PATIENCE:
                break
    return lambda features: best(torch.from_numpy(features)).detach().numpy()

"""The path from item to user to item in a graph of users and items, with the users summed out."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from habitus.history.batch import Batch

NEIGHBOURS = 8
MAX_PAIRS = 20_000_000  # of one user's items, summed over the users who are counted


class ItemGraph(nn.Module):
    """For each of K behaviours, each item's strongest neighbours under ÂᵀÂ, where Â is
    the adjacency of users and items over the square roots of their degrees."""

    neighbours: Tensor  # [items + 1, K, NEIGHBOURS] codes
    strengths: Tensor  # the same shape; each item's sum to 1, or to 0
    is_counted: Tensor  # [items + 1]: an earlier model's items keep their neighbours

    def __init__(self, items: int, behaviours: int) -> None:
        super().__init__()
        shape = items + 1, behaviours, NEIGHBOURS
        self.register_buffer("neighbours", torch.zeros(shape, dtype=torch.int32))
        self.register_buffer("strengths", torch.zeros(shape))
        self.register_buffer("is_counted", torch.zeros(items + 1, dtype=torch.bool))

    def fit(self, bags: Iterable[Batch]) -> None:
        """Reads batches of K sequences of distinct items, until it has seen enough."""
        (items, behaviours, _), parts, pairs = self.neighbours.shape, [], 0
        for bag in bags:
            bag = bag.where(bag.codes["item"] > 0)
            edges = np.ones(len(bag.ages), np.float32), bag.codes["item"], bag.offsets
            shape = len(bag) * behaviours, items
            parts.append(sparse.csr_array(tuple(map(np.asarray, edges)), shape))
            if (pairs := pairs + int(bag.offsets.diff().square().sum())) > MAX_PAIRS:
                break
        adjacency = sparse.vstack(parts, format="csr")
        for behaviour in range(behaviours):
            self._fit_behaviour(behaviour, adjacency[behaviour::behaviours])
        self.is_counted.fill_(True)

    def _fit_behaviour(self, behaviour: int, adjacency: sparse.csr_array) -> None:
        of_users, of_items = (adjacency.sum(axis=a).clip(min=1) ** -0.5 for a in (1, 0))
        scaled = sparse.diags_array(of_users) @ adjacency @ sparse.diags_array(of_items)
        paths = (scaled.T @ scaled).tocoo()
        keep = (paths.row != paths.col) & ~self.is_counted.numpy()[paths.row]
        rows, columns, weights = paths.row[keep], paths.col[keep], paths.data[keep]
        order = np.argsort(rows - weights.astype(float) / 2, kind="stable")  # none is over 1
        rank = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
        top, rank = order[rank < NEIGHBOURS], rank[rank < NEIGHBOURS]
        totals = np.bincount(rows[top], weights[top])
        self.neighbours.numpy()[rows[top], behaviour, rank] = columns[top]
        self.strengths.numpy()[rows[top], behaviour, rank] = weights[top] / totals[rows[top]]

"""Row-sparse Adam, against torch's optimisers."""

import copy

import torch
from torch import nn

from habitus.training.optimizer import RowSparseAdam


def test_the_optimiser_is_torchs_adam_and_sparse_adam():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Embedding(30, 4, sparse=True), nn.Linear(4, 2))
    theirs = copy.deepcopy(ours)
    optimizer = RowSparseAdam(ours, lambda name: 1 if name.startswith("0") else 0.5)
    references = [
        torch.optim.SparseAdam(theirs[0].parameters(), 0.01),
        torch.optim.Adam(theirs[1].parameters(), 0.005),
    ]
    for step in range(1, 8):
        rows = torch.randint(30, (10,))
        for network in (ours, theirs):
            (100 * network(rows)).square().sum().backward()
        optimizer.step(step, 0.01)
        for reference in references:
            reference.step()
            reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())

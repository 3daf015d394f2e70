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


def test_an_element_takes_its_fraction_of_a_step():
    torch.manual_seed(0)
    start = nn.Sequential(nn.Embedding(3, 2, sparse=True), nn.Linear(2, 2))
    fractions = {"0.weight": torch.tensor([0.1, 1]), "1.weight": torch.tensor([[0.0], [0.5]])}
    moves = []
    for given in ({}, fractions):
        network = copy.deepcopy(start)
        network(torch.tensor([0, 2])).square().sum().backward()
        RowSparseAdam(network, lambda name: 1, given).step(1, 0.1)
        moves.append(
            {name: w - start.state_dict()[name] for name, w in network.state_dict().items()}
        )
    expected = {name: move * fractions.get(name, 1) for name, move in moves[0].items()}
    torch.testing.assert_close(moves[1], expected)

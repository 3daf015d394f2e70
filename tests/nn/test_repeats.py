"""The mixture of a softmax and a user's own items, against one row at a time."""

import torch

from habitus.nn.losses.repeats import POWERS, RepeatMixture, Used


def test_the_mixture():
    torch.manual_seed(0)
    mixture, contexts = RepeatMixture(4), torch.randn(4, 4)
    mixture.gates.weight.data.normal_()
    histories = [[2, 2, 0, 5], [], [0], [1]]  # newest first; 0 is an unseen item
    events = [(row, a, n) for row, own in enumerate(histories) for n, a in enumerate(own, 1)]
    softmax = torch.randn(4, 5).softmax(1)
    rows, items = torch.cartesian_prod(torch.arange(4), torch.arange(1, 6)).T
    used = Used(*torch.tensor(events).T)
    found = mixture(contexts, used, rows, items, softmax.log().ravel()).exp().view(4, 5)

    for row, own in enumerate(histories):
        gates, expected = mixture.gates(contexts[row]).softmax(0), softmax[row]
        if any(own):
            expected = gates[0] * expected
            for gate, power in zip(gates[1:], POWERS, strict=True):
                weights = torch.zeros(6)
                for position, item in enumerate(own, 1):
                    weights[item] += position**power
                expected = expected + gate * weights[1:] / weights[1:].sum()
        torch.testing.assert_close(found[row], expected)
    torch.testing.assert_close(found.sum(1), torch.ones(4))

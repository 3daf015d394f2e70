"""Operations on groups of rows, against a loop over the groups."""

import torch

from habitus.nn.ragged import segment_reduce, segment_softmax, segment_sum


def test_sums_extremes_and_softmaxes():
    torch.manual_seed(0)
    groups, x = torch.tensor([0, 3, 0, 2, 3, 3]), 50 * torch.randn(6, 2)
    for group in range(4):
        own = x[groups == group]
        torch.testing.assert_close(segment_sum(groups, 4, x)[group], own.sum(0))
        torch.testing.assert_close(segment_softmax(groups, 4, x)[groups == group], own.softmax(0))
        assert segment_reduce(groups, 4, x[:, 0], "amax", -99)[group] == max([-99, *own[:, 0]])

import numpy as np
import torch

from habitus.history.vocabulary import Usage
from habitus.methods.cm_ptm.source_softmax import SourceSoftmax


def test_the_sampled_softmax_estimates_the_full_one():
    torch.manual_seed(0)
    codes = np.arange(1, 3001)
    usage = Usage(np.zeros_like(codes), codes, 30_000 // codes)
    weights = 0.02 * torch.randn(3000, 8)
    full, sampled = (SourceSoftmax(usage, 1, weights, negatives) for negatives in ("all", 256))

    contexts = 20 * torch.randn(64, 1, 8)

    def mean_loss_and_gradient(layer):
        torch.manual_seed(1)
        targets = 1 + torch.multinomial(layer.frequency, 200 * 64, True).view(200, 64, 1)
        loss = -torch.stack([layer(contexts, batch) for batch in targets]).mean()
        loss.backward()
        return loss.item(), layer.table.weight.grad.to_dense()

    (loss, gradient), (estimate, estimated) = map(mean_loss_and_gradient, (full, sampled))
    assert abs(estimate - loss) < 0.02
    assert (estimated - gradient).norm() < 0.1 * gradient.norm()

    sampled.zero_grad()
    sampled(contexts, torch.ones(64, 1, dtype=torch.int64)).sum().backward()
    assert len(sampled.table.weight.grad.coalesce().values()) <= 256 + 1

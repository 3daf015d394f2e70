"""The sampled item losses."""

import torch
from logs import open_history

from habitus.nn.embeddings import CodeEmbedding
from habitus.nn.losses.items import ItemCounts, ItemScorer


def test_the_sampled_losses_estimate_the_exact_ones(store):
    torch.manual_seed(0)
    vocabulary = open_history(store)[1]
    embedding = CodeEmbedding({"item": vocabulary.size("item")}, 16, std=0.1)
    contexts = 2 * torch.randn(30, 16)
    own = ItemCounts.of(torch.randint(30, (80,)), torch.randint(1, 40, (80,)))

    def losses(scorer):
        entropy = scorer.cross_entropy(embedding, contexts, own)
        return torch.stack([entropy, scorer.binary_cross_entropy(embedding, contexts, own, 2)])

    exact, sampled = (ItemScorer(vocabulary, negatives, bias=True) for negatives in ("all", 20))
    estimates = torch.stack([losses(sampled) for _ in range(300)])
    assert (estimates.std(0) > 0).all()
    torch.testing.assert_close(estimates.mean(0), losses(exact), atol=0, rtol=0.02)

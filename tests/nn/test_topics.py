"""Topics."""

import numpy as np
import torch
from scipy import sparse

from habitus.nn.topics import Topics


def test_each_planted_group_of_items_gets_a_topic_of_its_own():
    rng = np.random.default_rng(0)
    group = np.arange(41) % 4
    likes = rng.random((600, 4)) < 0.35
    counts = (likes[:, group] & (rng.random((600, 41)) < 0.6) & (np.arange(41) > 0)).astype(
        np.float32
    )
    topics = Topics(40, 4)
    topics.fit(sparse.csr_array(counts), np.ones(600))
    strongest = topics.loadings[1:].argmax(1).numpy()
    assert len(set(zip(group[1:], strongest, strict=True))) == len(set(strongest)) == 4

    segment_ids, names = map(torch.tensor, counts.nonzero())
    found, lengths = topics(segment_ids, 600, names, torch.ones(len(names)))
    weights = torch.from_numpy(counts).log1p() * topics.idf
    torch.testing.assert_close(found, weights @ topics.loadings)
    # An item's users give back its loadings.
    fractions = weights / (lengths + 1e-3)
    torch.testing.assert_close(
        fractions.T @ (found / (lengths + 1e-3)) @ topics.unmixing,
        topics.loadings,
        atol=0.01,
        rtol=0,
    )

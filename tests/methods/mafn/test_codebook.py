"""The codebook."""

import torch

from habitus.methods.mafn.codebook import Codebook


def test_the_codebook_finds_clusters_and_follows_them():
    torch.manual_seed(0)
    book, centres = Codebook(12, 2), torch.tensor([[0.0, 0], [9, 0], [0, 9], [9, 9]])
    for shift in (0, 100):
        for _ in range(400):
            book.update(shift + centres.repeat(8, 1) + 0.1 * torch.randn(32, 2))
        assert book.in_use >= 4
        assert (book(shift + centres) - shift - centres).abs().max() < 0.5

"""Latent semantic analysis: a rotated SVD finds groups of items that the same users use.

A name here is an item or a category.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from habitus.nn.ragged import segment_sum, sum_rows, take

VARIMAX_ROUNDS, VARIMAX_NAMES = 40, 4000
# A rarer name's loadings would only repeat its few users' own topics, and so give away what
# those users did after a training cut.
MIN_USERS = 10


class Topics(nn.Module):
    """Projects a user's TF-IDF weights on fixed directions. Name 0 is in no topic."""

    idf: Tensor  # [names]
    loadings: Tensor  # [names, topics]
    unmixing: Tensor  # [topics, topics]: from its users' topics to a new name's loadings

    def __init__(self, names: int, topics: int) -> None:
        super().__init__()
        self.width = topics
        self.register_buffer("idf", torch.zeros(names + 1))
        self.register_buffer("loadings", torch.zeros(names + 1, self.width))
        self.register_buffer("unmixing", torch.zeros(self.width, self.width))

    def forward(
        self, segment_ids: Tensor, size: int, names: Tensor, counts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From a sparse matrix sorted by user: [B, topics], and [B, 1] lengths to divide by."""
        weights = counts.log1p() * take(self.idf, names)
        lengths = segment_sum(segment_ids, size, weights * weights).sqrt()[:, None]
        if not self.width:
            return lengths[:, :0], lengths
        return sum_rows(self.loadings, names, weights, segment_ids, size), lengths

    def fit(self, counts: sparse.csr_array, importance: np.ndarray) -> None:
        """From users by names. Each user counts by their `importance`, however much they did.

        Topics that were fitted before stay as they are, and take in the names that they lack.
        """
        from sklearn.utils.extmath import randomized_svd  # slow to import, and not needed to embed

        document_frequency = importance @ counts.minimum(1)
        is_shared = counts.count_nonzero(axis=0) >= np.clip(len(importance) // 100, 1, MIN_USERS)
        idf = (np.log((1 + importance.sum()) / (1 + document_frequency)) + 1) * is_shared
        is_known = self.idf.numpy() > 0
        idf = np.where(is_known, self.idf, idf)
        weights = counts.log1p() * idf.astype(np.float32)
        # Users whose counts have faded to nothing stay small.
        lengths = np.sqrt((weights**2).sum(axis=1)) + 1e-3
        scale = (np.sqrt(importance) / lengths).astype(np.float32)
        weights = sparse.csr_array(weights * scale[:, None])
        self.idf.copy_(torch.from_numpy(idf))
        if not (rank := min(self.width, weights.shape[0], int((idf > 0).sum()))):
            return
        if is_known.any():
            topics = weights @ self.loadings.numpy()
            unmixing = np.linalg.inv(topics.T @ topics + 1e-3 * np.eye(self.width))
            self.loadings.numpy()[~is_known] = (weights.T @ topics @ unmixing)[~is_known]
            self.unmixing.copy_(torch.from_numpy(unmixing))
            return
        names, seed = np.flatnonzero(idf), int(torch.randint(2**31, ()))
        _, strengths, directions = randomized_svd(
            weights[:, names], rank, n_iter=5, random_state=seed
        )
        rotation = _varimax(directions.T.astype(float))
        unmixing = rotation.T / (strengths**2 + 1e-3) @ rotation
        self.loadings.numpy()[names, :rank] = directions.T @ rotation
        self.unmixing[:rank, :rank] = torch.from_numpy(unmixing)


def _varimax(loadings: np.ndarray) -> np.ndarray:
    """The rotation that gives each direction a few large, positive loadings.

    A tree can then split on one topic where it would need many singular vectors.
    """
    loadings = loadings[np.argsort(-(loadings**2).sum(axis=1), kind="stable")[:VARIMAX_NAMES]]
    rotation = np.eye(loadings.shape[1])
    for _ in range(VARIMAX_ROUNDS):
        turned = loadings @ rotation
        squares = turned**2
        left, _, right = np.linalg.svd(loadings.T @ (turned * (squares - squares.mean(axis=0))))
        rotation = left @ right
    return rotation * np.where(((loadings @ rotation) ** 3).sum(axis=0) < 0, -1, 1)

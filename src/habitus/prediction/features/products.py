"""Products of a sparse matrix and a dense one of a few dozen columns."""

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional as F


def times(x: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    """x @ dense, in float32. torch's sums of embeddings are several times as fast as SciPy."""
    if not (x.nnz and dense.size):
        return np.zeros((x.shape[0], dense.shape[1]), np.float32)
    columns, bounds, weights = map(torch.from_numpy, (x.indices, x.indptr, x.data))
    table = torch.from_numpy(np.require(dense, np.float32, ["C", "W"]))
    return F.embedding_bag(
        columns, table, bounds, mode="sum", per_sample_weights=weights, include_last_offset=True
    ).numpy()

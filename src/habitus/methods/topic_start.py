"""Starts the embeddings of items and categories from an SVD of who uses which."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from habitus.history.event_index import EventIndex
from habitus.history.window import HistoryWindow
from habitus.nn.embeddings import CodeEmbedding
from habitus.nn.topics import Topics

FIELDS = ("item", "category")
MAX_USERS, MAX_EVENTS = 40_000, 2048  # that are read: of the users, and of each one's newest
IDLE_DECAY = 3.0  # of a user's weight, over the whole log
STRENGTH = 2.0  # of an event's topics, beside one of its other fields


def topic_vectors(
    history: HistoryWindow, event_index: EventIndex, sizes: list[int], topics: int
) -> Tensor:
    """[items + categories, topics]. Their mean over a user's events is, but for its length, the
    user's projection in latent semantic analysis. An event's has elements of about 1."""
    history = history[np.sort(np.random.default_rng(0).permutation(len(history))[:MAX_USERS])]
    lasts = history.store.time[history.stops - 1]
    parts = []
    for some, rows, users in history.chunks():
        is_read = rows >= some.stops[users] - MAX_EVENTS
        is_read &= event_index.codes_of("source", rows) > 0
        rows, users, blocks = rows[is_read], users[is_read], []
        for field, size in zip(FIELDS, sizes, strict=True):
            marks = np.ones(len(rows), np.float32), (users, event_index.codes_of(field, rows))
            blocks.append(sparse.csr_array(marks, (len(some), 1 + size))[:, 1:])
        parts.append(sparse.hstack([sparse.csr_array((len(some), 1), dtype=np.float32), *blocks]))
    counts, model = sparse.vstack(parts, format="csr"), Topics(sum(sizes), topics)
    counts.eliminate_zeros()
    # Users who left long ago should not shape the topics of those who are still here.
    idle = (lasts.max() - lasts) / max(1, np.ptp(lasts))
    model.fit(counts, np.exp(-IDLE_DECAY * idle).astype(np.float32))
    vectors = (model.loadings * model.idf[:, None])[1:]
    events = torch.from_numpy(counts.sum(axis=0)[1:]).float()
    power = events @ vectors.square().mean(1) / events[: sizes[0] or None].sum().clamp(min=1)
    return vectors / power.sqrt().clamp(min=1e-9)


def start_table(table: CodeEmbedding, vectors: Tensor) -> None:
    """Fills the topic dimensions of the names that have none. If others do, from an earlier
    model, the new vectors are first mapped onto theirs."""
    fields = [table.of_field(f)[:, : vectors.shape[1]] for f in FIELDS if f in table.sizes]
    old = torch.cat(fields)
    is_known = old.any(1)
    new = STRENGTH * table.std * vectors
    if is_known.any():
        new = vectors @ torch.linalg.pinv(vectors[is_known], rtol=1e-3) @ old[is_known]
    new[is_known] = old[is_known]
    for field, part in zip(fields, new.split(list(map(len, fields))), strict=True):
        field.copy_(part)

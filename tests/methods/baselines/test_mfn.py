"""MFN, against a version written one user at a time."""

import numpy as np
import torch
from naive_baselines import (
    assert_agree,
    build,
    calls,
    naive_naming,
    naive_nce,
    naive_tokens,
    naive_transformer,
    spans,
)

from habitus.history.usage_view import CHANGES, LAUNCHES
from habitus.methods.baselines import mfn


def test_mfn(store):
    method, batch = build(store, "mfn", short_length=6, long_length=6)
    seen, found = calls(method.tokens), method.losses(batch)
    assert [given[0].ages.tolist() for given, _ in seen] == [
        batch.sequence(behaviour).ages.tolist() for behaviour in (CHANGES, LAUNCHES)
    ]
    sides, terms = ([], []), []
    for user in range(len(batch)):
        pooled, items = [], []
        for ((events, hidden), _), encoder, side in zip(seen, method.encoders, sides, strict=True):
            span = spans(events)[user]
            x = naive_tokens(method.tokens, events, span, hidden)
            side.append(naive_transformer(encoder, x).mean(0))
            groups = method.group[events.codes["category"][span].masked_fill(hidden[span], 0)]
            members = [x[1:][groups == group] for group in range(mfn.GROUPS)]
            pooled.append(torch.stack([own.sum(0) / max(1, len(own)) for own in members]))
            items += [item for item in events.codes["item"][span][hidden[span]].tolist() if item]
        m = method.from_matrix((method.co_attention(pooled[0]) @ pooled[1].T).tanh()[None, None])
        parts = torch.stack([sides[0][-1], sides[1][-1], m[0]])
        vector = method.gate(parts.flatten()).softmax(0) @ parts
        if items:
            fractions = np.unique(items, return_counts=True)[1] / len(items)
            loss = naive_naming(method.tokens.embedding, method.head, [(vector, a) for a in items])
            terms.append(loss + float(fractions @ np.log(fractions)))
    mutual = naive_nce([macro @ method.form for macro in sides[0]], sides[1], 0.1)
    assert_agree(method, found, {"mutual": mutual, "masked": torch.stack(terms).mean()})

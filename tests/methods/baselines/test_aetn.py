"""AETN, against a version written one user at a time."""

import torch
from naive_baselines import (
    assert_agree,
    build,
    calls,
    encoded,
    naive_naming,
    naive_set_loss,
    row,
    spans,
)
from torch.nn import functional as F

from habitus.history.batch import Batch
from habitus.history.usage_view import RETENTION
from habitus.nn.tokens import age_code


def test_aetn(store):
    method, batch = build(store, "aetn", short_length=4, long_length=6)
    seen, found = calls(method.tokens), method.losses(batch)
    (events, hidden), embedding = seen[0][0], method.tokens.embedding
    installed, ages = batch.sequence(RETENTION), age_code(events.ages)
    firsts, vectors, masked, named = [], [], [], []
    for span, held in zip(spans(events), spans(installed), strict=True):
        assert hidden[span].sum() == min(3, span.stop - span.start)
        apps = [
            row(embedding, "item", int(item)) + row(embedding, "category", int(category))
            for item, category in zip(
                *(installed.codes[n][held] for n in ("item", "category")), strict=True
            )
        ]
        firsts.append(F.leaky_relu(sum(apps) / max(1, len(apps)) ** 0.5 + method.tokens.first, 0.1))
        states = encoded(method, events, span, hidden, first=firsts[-1], age=ages)
        vectors.append(method.bottleneck(states[0]))
        blank = Batch(events.offsets, 1, {"role": events.codes["role"]}, events.ages)
        start = method.to_decoder(vectors[-1])
        decoded = encoded(method, blank, span, encoder=method.decoder, first=start, age=ages)
        items = events.codes["item"][span]
        named += zip(decoded[1:], items, strict=True)
        masked += zip(states[1:][hidden[span]], items[hidden[span]], strict=True)
    sets = [set(installed.codes["item"][span].tolist()) for span in spans(installed)]
    contexts = {
        "autoencoder": method.autoencoder(torch.stack(firsts)),
        "retention": method.to_retention(torch.stack(vectors)),
    }
    expected = {
        name: naive_set_loss(embedding, method.retention, rows, sets, method.positive_weight)
        for name, rows in contexts.items()
    }
    expected["sequence"] = naive_naming(embedding, method.decoder_head, named)
    expected["masked"] = naive_naming(embedding, method.masked_head, masked)
    assert_agree(method, found, expected)

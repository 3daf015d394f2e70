"""The LSTM, against a version written one user at a time."""

import torch
from naive_baselines import assert_agree, build, naive_naming, naive_tokens, spans


def test_lstm(store):
    method, batch = build(store, "lstm", length=12)
    model = method.models[0]
    states = [model.encoder.network(naive_tokens(model.tokens, batch, s))[0] for s in spans(batch)]
    pairs = [
        pair
        for own, span in zip(states, spans(batch), strict=True)
        for pair in zip(own[:-1], batch.codes["item"][span], strict=True)
    ]
    expected = {"next": naive_naming(model.tokens.embedding, model.head, pairs)}
    torch.testing.assert_close(
        method.embed(batch), torch.stack([torch.cat([own[-1], own.mean(0)]) for own in states])
    )
    assert_agree(method, method.losses(batch), expected)

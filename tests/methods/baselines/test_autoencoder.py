"""The autoencoder, against a version written one user at a time."""

import torch
from naive_baselines import assert_agree, build, fields_of, naive_bag, naive_set_loss, spans


def test_autoencoder(store):
    method, batch = build(store, "autoencoder", hidden=16, dropout=0)
    model = method.models[0]
    sums = [
        sum(w * fields_of(model.embedding, batch, n) for n, w in naive_bag(batch, span).items())
        for span in spans(batch)
    ]
    decoded = model.decoder(model.encoder(torch.stack(sums)))
    sets = [set(batch.codes["item"][span].tolist()) for span in spans(batch)]
    loss = naive_set_loss(model.embedding, model.scorer, decoded, sets, model.positive_weight)
    assert_agree(method, method.losses(batch), {"items": loss})
    noisy, _ = build(store, "autoencoder", hidden=16)
    assert noisy.losses(batch)["items"] != method.losses(batch)["items"]

"""CLUE, against a version written one user at a time."""

import torch
from naive_baselines import assert_agree, build, calls, encoded, spans
from torch.nn import functional as F


def test_clue(store):
    method, batch = build(store, "clue", length=12)
    model = method.models[0]
    vectors = torch.stack([encoded(model, batch, span)[0] for span in spans(batch)])
    torch.testing.assert_close(method.embed(batch), vectors, rtol=1e-4, atol=1e-5)

    def loss():
        torch.manual_seed(1)
        return method.losses(batch)

    found, seen = loss(), calls(model.encoder)
    loss()
    one, other = (model.projector(result[0]) for _, result in seen)
    assert not torch.allclose(one, other)
    cosines = [
        F.cosine_similarity(model.predictor(a), b.detach()) for a, b in ((one, other), (other, one))
    ]
    assert_agree(method, found, {"agreement": -(cosines[0] + cosines[1]).mean() / 2})

"""PeterRec, against a version written one user at a time."""

import torch
from logs import QUICK
from naive_baselines import assert_agree, build, calls, masked_pairs, naive_naming, naive_tokens
from torch.nn import functional as F

import habitus


def test_peterrec(store):
    method, batch = build(store, "peterrec", blocks=2)
    model = method.models[0]
    seen, found = calls(model.tokens), method.losses(batch)
    hidden = seen[0][0][1]

    def encode(span):
        x = naive_tokens(model.tokens, batch, span, hidden)
        first, x, layers = x[:1], x[1:], iter(model.convolutions)
        for gain, dilations in zip(model.gains, [(1, 2), (4, 8)], strict=True):
            y = x
            for step, layer in zip(dilations, layers, strict=False):
                kernel = layer.kernel.weight.view(8, 3, 8).transpose(1, 2)
                y = layer.norm(F.conv1d(y.T, kernel, layer.kernel.bias, 1, step, step).T).relu()
            x = x + gain * y
        return torch.cat([first, x])

    pairs = masked_pairs(batch, hidden, encode)
    assert_agree(method, found, {"masked": naive_naming(model.tokens.embedding, model.head, pairs)})


def test_peterrec_fine_tunes_its_adapters_alone(store):
    model = habitus.pretrain(store, "peterrec", until="2023-07-15", blocks=1, dim=8, **QUICK)
    tuned = habitus.finetune(model, store, "churn", horizon="2d", epochs=3)
    before, after = model.method.state_dict(), tuned.method.state_dict()
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed and all(".adapters." in name for name in changed)
    assert not tuned.embed(store).equals(model.embed(store))

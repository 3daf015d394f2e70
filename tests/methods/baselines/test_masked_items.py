"""The masked-item loss of BERT4Rec and of AdaptSSR's first stage."""

import pytest
from naive_baselines import assert_agree, build, calls, encoded, masked_pairs, naive_naming


@pytest.mark.parametrize(("name", "fraction"), [("bert4rec", 0.37), ("adaptssr", 0.3)])
def test_masked_items(store, name, fraction):
    method, batch = build(store, name, length=12)
    model = method.models[0]
    seen, found = calls(model.tokens), method.losses(batch)
    hidden = seen[0][0][1]
    assert hidden.float().mean() == pytest.approx(fraction, abs=0.08)
    pairs = masked_pairs(batch, hidden, lambda span: encoded(model, batch, span, hidden))
    assert_agree(method, found, {"masked": naive_naming(model.tokens.embedding, model.head, pairs)})

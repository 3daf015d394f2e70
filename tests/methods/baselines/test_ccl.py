"""CCL, against a version written one user at a time."""

import pytest
from naive_baselines import (
    assert_agree,
    build,
    calls,
    encoded,
    masked_pairs,
    naive_naming,
    naive_nce,
    spans,
)


def test_ccl(store):
    method, batch = build(store, "ccl", length=12)
    model = method.models[0]
    seen, found = calls(model.tokens), method.losses(batch)
    hidden, filled = seen[0][0][1], seen[2][0][0]
    is_changed = filled.codes["item"] != batch.codes["item"]
    assert is_changed.any() and not is_changed[~hidden].any()
    pairs = masked_pairs(batch, hidden, lambda s: encoded(model, batch, s, hidden, model.generator))
    views = ([encoded(model, view, span)[-1] for span in spans(view)] for view in (batch, filled))
    expected = {"fill": naive_naming(model.tokens.embedding, model.head, pairs)}
    assert_agree(
        method, found, expected | {"contrast": naive_nce(*views, model.config.temperature)}
    )

    for epochs, fraction in ((0, 0.1), (9, 0.5)):
        method.train().before_step(epochs, 0, 0)
        method.losses(batch)
        assert seen[-3][0][1].float().mean() == pytest.approx(fraction, abs=0.08)

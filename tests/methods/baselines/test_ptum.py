"""PTUM, against a version written one user at a time."""

from naive_baselines import assert_agree, build, calls, encoded, naive_naming, naive_pool, spans


def test_ptum(store):
    method, batch = build(store, "ptum", length=12)
    model = method.models[0]
    seen, found = calls(model.tokens), method.losses(batch)
    shown, hidden = seen[0][0]
    gaps = (1 + 86_400 * shown.numeric["gap"]).log2().long().clamp(max=31) + 1
    pairs = {"masked": [], "next": []}
    for full, span in zip(spans(batch), spans(shown), strict=True):
        items = batch.codes["item"][full].tolist()
        count = max(1, len(items) - 2)
        assert shown.codes["item"][span].tolist() == items[:count]
        assert hidden[span].sum() == (count > 1)
        vector = naive_pool(model.pool, encoded(model, shown, span, hidden, gap=gaps))
        pairs["masked"] += [(vector, item) for item in shown.codes["item"][span][hidden[span]]]
        pairs["next"] += [(vector, item) for item in items[count:]]
    embedding = model.tokens.embedding
    assert_agree(method, found, {n: naive_naming(embedding, model.head, pairs[n]) for n in pairs})

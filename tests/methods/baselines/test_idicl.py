"""IDICL, against a version written one user at a time."""

from naive_baselines import assert_agree, build, naive_nce, naive_tokens, spans


def test_idicl(store):
    method, batch = build(store, "idicl", length=12)
    model = method.models[0]

    def vector(span):
        x = naive_tokens(model.tokens, batch, span)
        affinity = model.dictionary(x).T
        main = sorted(affinity, key=lambda scores: -scores.sum())[:5]
        return sum(scores.softmax(0) @ x for scores in main) / 5

    halves = [(s.start, (s.start + s.stop + 1) // 2, s.stop) for s in spans(batch)]
    periods = [(vector(slice(a, b)), vector(slice(b, c))) for a, b, c in halves if b < c]
    expected = {"periods": naive_nce(*zip(*periods, strict=True), model.config.temperature)}
    assert_agree(method, method.losses(batch), expected)

"""Each baseline's defining loss and parts, against versions written one user at a time."""

import itertools

import numpy as np
import pytest
import torch
from logs import QUICK, gradients, matrix, open_history, training_batch
from torch import nn
from torch.nn import functional as F

import habitus
from habitus import HabitusError
from habitus.history.batch import Batch
from habitus.history.sampler import BatchPlan
from habitus.history.usage_view import CHANGES, LAUNCHES, RETENTION
from habitus.history.views import SequenceView
from habitus.methods import find_method
from habitus.methods.baselines import adaptssr, coles, gru_kernel, mbssl, mfn, tokens
from habitus.methods.baselines.bags import distinct_items
from habitus.methods.baselines.recurrent import FieldGRU
from habitus.methods.baselines.subsequence_sampler import SubsequenceSampler
from habitus.nn.tokens import age_code
from habitus.nn.transformer import Transformer
from habitus.schema import SCHEMA


def build(store, name, **settings):
    """A method with random weights everywhere, and a batch for it."""
    torch.manual_seed(0)
    history, vocabulary, event_index = open_history(store)
    kind = find_method(name)
    config = kind.config_type(dim=8, **settings).fitted(history, vocabulary)
    method = kind(config, vocabulary).eval()
    method.prepare(config.sampler(history, event_index), event_index)
    for weights in method.parameters():
        weights.data += 0.2 * torch.randn_like(weights)
    for table in (
        m for m in method.modules() if isinstance(m, nn.Embedding) and m.padding_idx == 0
    ):
        table.weight.data[0] = 0
    return method, training_batch(store, method.view)


def calls(module):
    """Collects each call's arguments and result, to learn what was drawn at random."""
    seen = []
    module.register_forward_hook(lambda _, given, result: seen.append((given, result)))
    return seen


def spans(events):
    return [slice(*pair) for pair in itertools.pairwise(events.offsets.tolist())]


def row(embedding, field, code):
    return embedding.table(torch.tensor([embedding.starts[field] + code if code else 0]))[0]


def naive_tokens(module, events, span, hidden=None, first=None, **fields):
    found = [module.first if first is None else first]
    for n in range(span.start, span.stop):
        codes = {name: int(column[n]) for name, column in (events.codes | fields).items()}
        if hidden is not None and hidden[n]:
            codes |= {"item": 0, "category": 0, "mask": 1}
        codes["position"] = span.stop - n
        found.append(sum(row(module.embedding, field, code) for field, code in codes.items()))
    return torch.stack(found)


def naive_transformer(encoder, x):
    """With `causal`, the first token is moved to the end, as in SASRec."""
    x = encoder.norm(x.roll(-1, 0) if encoder.causal else x)
    for layer in encoder.layers:
        keys, values = layer.key_value(x).chunk(2, dim=1)
        if layer.from_first:
            both = torch.cat([layer.key_value.weight.chunk(2)[1], layer.from_first.weight], dim=1)
            beside = torch.cat([x, x[:1].expand_as(x)], dim=1)
            values = F.linear(beside, both, layer.key_value.bias.chunk(2)[1])
        heads = []
        for q, k, v in zip(
            *(t.chunk(layer.heads, 1) for t in (layer.query(x), keys, values)), strict=True
        ):
            scores = q @ k.T / q.shape[1] ** 0.5
            if encoder.causal:
                scores = scores + torch.full_like(scores, -torch.inf).triu(1)
            heads.append(scores.softmax(1) @ v)
        x = layer.norm1(x + layer.out(torch.cat(heads, dim=1)))
        x = layer.norm2(x + layer.feed_forward(x))
    return x.roll(1, 0) if encoder.causal else x


def naive_pool(pool, states):
    return (pool.score(states).softmax(0) * states).sum(0)


def all_logits(embedding, scorer, context):
    items = torch.arange(1, embedding.sizes["item"] + 1)
    bias = scorer.bias(items)[:, 0] if scorer.bias else 0
    return embedding.table(embedding.starts["item"] + items) @ context + bias


def naive_naming(embedding, head, pairs):
    """The mean cross-entropy of (state, item) pairs."""
    return torch.stack([
        -all_logits(embedding, head.scorer, head.project(state)).log_softmax(0)[item - 1]
        for state, item in pairs
        if item
    ]).mean()  # fmt: skip


def naive_set_loss(embedding, scorer, contexts, sets, weight):
    logits = torch.stack([all_logits(embedding, scorer, context) for context in contexts])
    wanted = torch.tensor([[float(a + 1 in own) for a in range(logits.shape[1])] for own in sets])
    return F.binary_cross_entropy_with_logits(logits, wanted, pos_weight=torch.tensor(weight))


def naive_nce(anchors, others, temperature, spared=lambda i, j: False):
    terms = []
    for i, anchor in enumerate(anchors):
        scores = F.cosine_similarity(anchor, torch.stack(list(others))) / temperature
        rivals = [j for j in range(len(scores)) if j == i or not spared(i, j)]
        terms.append(scores[rivals].logsumexp(0) - scores[i])
    return torch.stack(terms).mean()


def masked_pairs(events, hidden, encode):
    return [
        (state, item)
        for span in spans(events)
        for state, item, is_hidden in zip(
            encode(span)[1:], events.codes["item"][span], hidden[span], strict=True
        )
        if is_hidden
    ]


def assert_agree(method, found, expected):
    assert all(loss.abs() > 1e-3 for loss in expected.values())
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
    both = (gradients(method, sum(losses.values())) for losses in (found, expected))
    torch.testing.assert_close(*both, rtol=2e-3, atol=5e-5)


def encoded(model, events, span, hidden=None, encoder=None, **fields):
    x = naive_tokens(model.tokens, events, span, hidden, **fields)
    return naive_transformer(encoder or model.encoder, x)


@pytest.mark.parametrize(("name", "share"), [("bert4rec", 0.37), ("adaptssr", 0.3)])
def test_masked_items(store, name, share):
    method, batch = build(store, name, length=12)
    model = method.models[0]
    seen, found = calls(model.tokens), method.losses(batch)
    hidden = seen[0][0][1]
    assert hidden.float().mean() == pytest.approx(share, abs=0.08)
    pairs = masked_pairs(batch, hidden, lambda span: encoded(model, batch, span, hidden))
    assert_agree(method, found, {"masked": naive_naming(model.tokens.embedding, model.head, pairs)})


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


def test_ptum(store):
    method, batch = build(store, "ptum", length=12)
    model = method.models[0]
    seen, found = calls(model.tokens), method.losses(batch)
    shown, hidden = seen[0][0]
    gaps = (1 + 86_400 * shown.numeric["gap"]).log2().long().clamp(max=31) + 1
    pairs = {"masked": [], "next": []}
    for whole, span in zip(spans(batch), spans(shown), strict=True):
        items = batch.codes["item"][whole].tolist()
        count = max(1, len(items) - 2)
        assert shown.codes["item"][span].tolist() == items[:count]
        assert hidden[span].sum() == (count > 1)
        vector = naive_pool(model.pool, encoded(model, shown, span, hidden, gap=gaps))
        pairs["masked"] += [(vector, item) for item in shown.codes["item"][span][hidden[span]]]
        pairs["next"] += [(vector, item) for item in items[count:]]
    embedding = model.tokens.embedding
    assert_agree(method, found, {n: naive_naming(embedding, model.head, pairs[n]) for n in pairs})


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

    for epochs, share in ((0, 0.1), (9, 0.5)):
        method.train().before_step(epochs, 0, 0)
        method.losses(batch)
        assert seen[-3][0][1].float().mean() == pytest.approx(share, abs=0.08)


def test_adaptssr_ranks_in_its_second_stage(store):
    method, batch = build(store, "adaptssr", length=12)
    method.before_step(1.5, 0, 0)
    torch.manual_seed(1)
    found, seen = method.losses(batch), calls(method.models[0])
    torch.manual_seed(1)
    method.losses(batch)
    u, terms = torch.stack([result for _, result in seen]), []
    u = u - u.flatten(0, 1).mean(0)
    for view, user in itertools.product((0, 2), range(len(batch))):
        cosines = F.cosine_similarity(u[view, user], u, dim=-1)
        a, b = cosines[view + 1, user], cosines[[2 - view, 3 - view], user]
        n = cosines[:, torch.arange(len(batch)) != user].max()
        weight = 1 - max(0, b.mean().item())
        terms.append(-(weight * (a - b.max()) + (1 - weight) * (b.min() - n)).sigmoid().log())
    assert_agree(method, found, {"ranking": torch.stack(terms).mean()})


def test_augmentations_keep_to_each_sequence():
    lengths = torch.tensor([0, 1, 5, 10, 0, 20])
    rows = torch.arange(int(lengths.sum()))
    events = Batch(F.pad(lengths.cumsum(0), (1, 0)), 1, {"item": rows}, rows.float())
    torch.manual_seed(0)
    assert events.where(tokens.mask_count(events, 3)).offsets.diff().equal(lengths.clamp(max=3))
    kinds = set()
    for _ in range(30):
        view, hidden = adaptssr.augmented(events)
        items = view.codes["item"]
        assert events.segment_ids[items].equal(view.segment_ids)
        if len(items) < len(rows):
            assert view.offsets.diff().tolist() == [0, 1, 2, 4, 0, 8]
            assert (items.diff()[view.segment_ids.diff() == 0] == 1).all()
        elif hidden is None:
            assert items.sort().values.equal(rows) and 0 < (items != rows).sum() <= 3 + 6 + 12
        kinds.add((len(items), hidden is None))
    assert len(kinds) == 3


def naive_bag(events, span):
    """Each item's newest row, and its weight."""
    use, newest = {}, {}
    for n in range(span.start, span.stop):
        item = int(events.codes["item"][n])
        use[item], newest[item] = use.get(item, 0) + (span.stop - n) ** -0.5, n
    return {newest[item]: (use[item] / sum(use.values())) ** 0.5 for item in use}


def labels_of(embedding, events, n):
    return sum(row(embedding, label, int(events.codes[label][n])) for label in SCHEMA.categorical)


def test_autoencoder(store):
    method, batch = build(store, "autoencoder", hidden=16, dropout=0)
    model = method.models[0]
    sums = [
        sum(w * labels_of(model.embedding, batch, n) for n, w in naive_bag(batch, span).items())
        for span in spans(batch)
    ]
    decoded = model.decoder(model.encoder(torch.stack(sums)))
    sets = [set(batch.codes["item"][span].tolist()) for span in spans(batch)]
    loss = naive_set_loss(model.embedding, model.scorer, decoded, sets, model.positive_weight)
    assert_agree(method, method.losses(batch), {"items": loss})
    noisy, _ = build(store, "autoencoder", hidden=16)
    assert noisy.losses(batch)["items"] != method.losses(batch)["items"]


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


def test_coles_margin_loss():
    torch.manual_seed(0)
    points = nn.Embedding(12, 3)
    vectors = F.normalize(points.weight + 2)
    found, total = coles.margin_loss(vectors, 3), 0
    vectors = F.normalize(points.weight + 2)
    for i, vector in enumerate(vectors):
        total += sum(vector.dist(vectors[j]) ** 2 for j in range(i) if j // 3 == i // 3)
        apart = sorted(vector.dist(vectors[j]) for j in range(12) if j // 3 != i // 3)
        total += sum(max(0, 0.5 - distance) ** 2 for distance in apart[:5])
    assert_agree(points, {"margin": found}, {"margin": total / 12})


def test_the_fused_gru_is_torchs(monkeypatch):
    monkeypatch.setattr(gru_kernel, "SEQUENCES_PER_TASK", 4)
    torch.manual_seed(0)
    gru, lengths = FieldGRU({"a": 30, "none": 0, "b": 3}, 4, 9), [3, 0, 17, 1, 17, 40, 2, 0, 5]
    offsets, count = torch.tensor([0, *itertools.accumulate(lengths)]), sum(lengths)
    sizes = gru.embedding.sizes
    rows = gru.embedding.rows({name: torch.randint(n + 1, (count,)) for name, n in sizes.items()})
    inputs = gru.embedding.table(rows).flatten(1).split(lengths)
    expected = torch.stack([gru.encoder.network(F.pad(x, (0, 0, 1, 0)))[0][-1] for x in inputs])
    mix = torch.randn_like(expected)
    wanted = gradients(gru, (expected * mix).sum())
    for path in (gru.fused, gru.grouped):
        found = gradients(gru, (path(rows, offsets) * mix).sum())
        torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-5)
        with torch.no_grad():
            torch.testing.assert_close(path(rows, offsets), expected)


def test_slices_are_runs_of_one_users_past(store):
    history, _, event_index = open_history(store)
    slices, view = SubsequenceSampler(history, event_index, 1, 5, (3, 9), 4), SequenceView(1000)
    assert len(slices.history) == (history.lengths >= 4).sum()
    batch = slices.batch(BatchPlan(np.arange(len(slices.history))), view, np.random.default_rng(0))
    assert set(batch.offsets.diff().tolist()) == set(range(3, 10))
    whole = view.inputs(event_index, slices.history)
    for k, span in enumerate(spans(batch)):
        own = whole.ages[spans(whole)[k // 5]]
        assert (own.unfold(0, span.stop - span.start, 1) == batch.ages[span]).all(1).any()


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


def test_mfn(store):
    method, batch = build(store, "mfn", short_length=6, long_length=6)
    seen, found = calls(method.tokens), method.losses(batch)
    assert [given[0].ages.tolist() for given, _ in seen] == [
        batch.sequence(kind).ages.tolist() for kind in (CHANGES, LAUNCHES)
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
            shares = np.unique(items, return_counts=True)[1] / len(items)
            loss = naive_naming(method.tokens.embedding, method.head, [(vector, a) for a in items])
            terms.append(loss + float(shares @ np.log(shares)))
    mutual = naive_nce([macro @ method.form for macro in sides[0]], sides[1], 0.1)
    assert_agree(method, found, {"mutual": mutual, "masked": torch.stack(terms).mean()})


def naive_swing(sets):
    def score(u, v):
        pairs = itertools.permutations(sets[u] & sets[v], 2) if u != v else ()
        return sum(1 / (1 + sum(i in own and j in own for own in sets)) for i, j in pairs)

    return torch.tensor([[score(u, v) for v in range(len(sets))] for u in range(len(sets))])


def test_mbssl(store, monkeypatch):
    method, batch = build(store, "mbssl", length=12)
    kinds, target, embedding, graph = batch.sequences, method.target, method.embedding, method.graph
    monkeypatch.setattr(mbssl.Balanced, "apply", lambda x: (x, x))
    monkeypatch.setattr(F, "dropout", lambda x: x)
    found, layers = method.losses(batch), torch.zeros(len(batch), 2, kinds, 8)
    for place, span in enumerate(spans(batch)):
        user, kind = divmod(place, kinds)
        for n, weight in naive_bag(batch, span).items():
            layers[user, 0, kind] += weight * labels_of(embedding, batch, n)
            at = batch.codes["item"][n], kind
            for item, strength in zip(graph.neighbours[at], graph.strengths[at], strict=True):
                layers[user, 1, kind] += weight * strength * row(embedding, "item", int(item))
    u = torch.stack([
        sum(x + method.attention(x).T.softmax(1) @ x for x in own * method.relations[:2]) / 2
        for own in layers
    ])  # fmt: skip
    sets, errors = [set(batch.codes["item"][span].tolist()) - {0} for span in spans(batch)], 0
    for context, own in zip((u * method.relations[2]).flatten(0, 1), sets, strict=True):
        for item, score in enumerate(all_logits(embedding, method.scorer, context), start=1):
            errors += (
                (1 - score) ** 2 if item in own else method.config.unobserved_weight * score**2
            )

    likeness = mbssl.swing(distinct_items(batch)[0].sequence(target))
    torch.testing.assert_close(likeness, naive_swing(sets[target::kinds]))
    spared = likeness > likeness.quantile(0.95, dim=1, keepdim=True)
    assert spared.any()
    is_active, between = batch.offsets.diff().view(-1, kinds) > 0, 0
    for kind in set(range(kinds)) - {target}:
        both = is_active[:, kind] & is_active[:, target]
        among = spared[both][:, both]
        between += naive_nce(u[both, target], u[both, kind], 0.2, lambda i, j, s=among: s[i, j])
    active = u[is_active[:, target], target]
    expected = {"between": between, "within": naive_nce(active, active, 0.2)}
    expected = {name: method.config.contrast_weight * loss for name, loss in expected.items()}
    assert_agree(method, found, expected | {"pairs": errors / sum(map(len, sets))})


def test_mbssls_graph_is_two_hops_of_the_users_one(store):
    method, _ = build(store, "mbssl", length=64)
    history, vocabulary, event_index = open_history(store)
    batch = method.view.inputs(event_index, method.config.sampler(history, event_index).history)
    events = batch.sequence(method.target)
    edges = torch.zeros(len(events), vocabulary.size("item") + 1)
    edges[events.segment_ids, events.codes["item"]] = (events.codes["item"] > 0).float()
    edges /= (edges.sum(0).clamp(min=1) * edges.sum(1, keepdim=True).clamp(min=1)).sqrt()
    paths = (edges.T @ edges).fill_diagonal_(0)
    strongest = paths.topk(8).values
    strengths = method.graph.strengths[:, method.target]
    torch.testing.assert_close(strengths, F.normalize(strongest, p=1))
    chosen = paths.gather(1, method.graph.neighbours[:, method.target].long())
    torch.testing.assert_close(chosen, strongest)


@pytest.mark.parametrize(
    ("auxiliary", "added"),
    [((-0.5, 0.5), (-0.5, 0.5)), ((-3, 4), (0, 0.7 + 0.3 * 4)), ((3, 4), (3 * 0.44, 4 * 0.44))],
)
def test_mbssl_tames_only_an_oversized_gradient(auxiliary, added):
    x = torch.zeros(2, requires_grad=True)
    main, other = mbssl.Balanced.apply(x)
    (main[0] + (other * torch.tensor(auxiliary)).sum()).backward()
    torch.testing.assert_close(x.grad, torch.tensor([1.0, 0]) + torch.tensor(added))


def test_a_causal_transformer_hides_later_events():
    torch.manual_seed(0)
    encoder, x = Transformer(8, 2, 2, 0, causal=True), torch.randn(6, 8)
    whole, start = (encoder(x[:1], x[1 : n + 1], torch.tensor([0, n])) for n in (5, 3))
    torch.testing.assert_close(whole[1][:3], start[1])
    assert not torch.allclose(whole[0], start[0])


@pytest.mark.parametrize(
    ("name", "settings", "kinds"),
    [
        ("bert4rec", {"behaviours": "source"}, ["centre", "games", "shop"]),
        ("coles", {"behaviours": "action"}, ["click", "launch", "install"]),
        ("clue", {"behaviours": "action", "actions": "install,click"}, ["install", "click"]),
    ],
)
def test_a_copy_for_each_behaviour_sees_that_one_alone(store, log, name, settings, kinds):
    model = habitus.pretrain(store, name, dim=8, **settings, **QUICK)
    assert sorted(model.config.behaviour_names(model.vocabulary)) == sorted(kinds)
    users, whole = list(range(60)), matrix(model.embed(store))
    for k, kind in enumerate(model.config.behaviour_names(model.vocabulary)):
        own = log[log[settings["behaviours"]] == kind]
        at = log.time.max() + np.timedelta64(1, "us")
        alone = matrix(model.embed(own, at=at, users=users))
        is_same = np.isclose(alone, whole, atol=1e-5).reshape(60, len(kinds), 8).all(axis=(0, 2))
        assert is_same.tolist() == [place == k for place in range(len(kinds))]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("lstm", {"actions": "click"}, "needs behaviours=action"),
        ("lstm", {"behaviours": "action", "actions": "buy"}, "'buy', which is no action"),
        ("mbssl", {"target": "buy"}, "'buy', which is no behaviour"),
        ("coles", {"least_events": 10_000}, "No user has 10,000 events"),
        ("coles", {"shortest": 300}, "more than longest"),
    ],
)
def test_impossible_settings_are_named(store, name, settings, message):
    with pytest.raises(HabitusError, match=message):
        habitus.pretrain(store, name, **settings)


def test_the_approximations_say_so():
    said = {method["name"] for method in habitus.list_methods() if method["approximates"]}
    assert said == {"ccl", "idicl", "mfn"}

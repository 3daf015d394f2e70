"""The parts that the baselines share, written one user at a time."""

import itertools

import torch
from logs import gradients, open_history, training_batch
from torch import nn
from torch.nn import functional as F

from habitus.methods import find_method
from habitus.methods.network import WITHOUT_DEPARTURES
from habitus.schema import SCHEMA


def build(store, name, **settings):
    """A method as its paper has it, with random weights everywhere, and a batch for it."""
    torch.manual_seed(0)
    history, vocabulary, event_index = open_history(store)
    method_type = find_method(name)
    config = method_type.config_type(dim=8, **WITHOUT_DEPARTURES, **settings)
    config = config.fitted(history, vocabulary)
    method = method_type(config, vocabulary).eval()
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


def naive_bag(events, span):
    """Each item's newest row, and its weight."""
    use, newest = {}, {}
    for n in range(span.start, span.stop):
        item = int(events.codes["item"][n])
        use[item], newest[item] = use.get(item, 0) + (span.stop - n) ** -0.5, n
    return {newest[item]: (use[item] / sum(use.values())) ** 0.5 for item in use}


def fields_of(embedding, events, n):
    return sum(row(embedding, field, int(events.codes[field][n])) for field in SCHEMA.categorical)

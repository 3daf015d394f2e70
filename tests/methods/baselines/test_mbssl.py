"""MBSSL, against a version written one user at a time."""

import itertools

import pytest
import torch
from logs import open_history
from naive_baselines import (
    all_logits,
    assert_agree,
    build,
    fields_of,
    naive_bag,
    naive_nce,
    row,
    spans,
)
from torch.nn import functional as F

from habitus.methods.baselines import mbssl
from habitus.methods.baselines.bags import distinct_items


def naive_swing(sets):
    def score(u, v):
        pairs = itertools.permutations(sets[u] & sets[v], 2) if u != v else ()
        return sum(1 / (1 + sum(i in own and j in own for own in sets)) for i, j in pairs)

    return torch.tensor([[score(u, v) for v in range(len(sets))] for u in range(len(sets))])


def test_mbssl(store, monkeypatch):
    method, batch = build(store, "mbssl", length=12)
    behaviours, target, embedding, graph = (
        batch.sequences,
        method.target,
        method.embedding,
        method.graph,
    )
    monkeypatch.setattr(mbssl.Balanced, "apply", lambda x: (x, x))
    monkeypatch.setattr(F, "dropout", lambda x: x)
    found, layers = method.losses(batch), torch.zeros(len(batch), 2, behaviours, 8)
    for index, span in enumerate(spans(batch)):
        user, behaviour = divmod(index, behaviours)
        for n, weight in naive_bag(batch, span).items():
            layers[user, 0, behaviour] += weight * fields_of(embedding, batch, n)
            at = batch.codes["item"][n], behaviour
            for item, strength in zip(graph.neighbours[at], graph.strengths[at], strict=True):
                layers[user, 1, behaviour] += weight * strength * row(embedding, "item", int(item))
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

    similarity = mbssl.swing(distinct_items(batch)[0].sequence(target))
    torch.testing.assert_close(similarity, naive_swing(sets[target::behaviours]))
    spared = similarity > similarity.quantile(0.95, dim=1, keepdim=True)
    assert spared.any()
    is_active, between = batch.offsets.diff().view(-1, behaviours) > 0, 0
    for behaviour in set(range(behaviours)) - {target}:
        both = is_active[:, behaviour] & is_active[:, target]
        among = spared[both][:, both]
        between += naive_nce(
            u[both, target], u[both, behaviour], 0.2, lambda i, j, s=among: s[i, j]
        )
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

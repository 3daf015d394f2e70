"""MAFN's losses one user at a time, with torch's own Transformer layer and dense item vectors."""

import math
from collections import defaultdict

import torch
from logs import gradients
from torch import nn
from torch.nn import functional as F

from habitus.history.action_roles import INSTALL, UNINSTALL


def transformer(stack, tokens):
    x = stack.norm(torch.stack(tokens))
    for layer in stack.layers:
        dim = x.shape[1]
        reference = nn.TransformerEncoderLayer(
            dim, layer.heads, 4 * dim, 0.0, "gelu", device="meta"
        )
        weights = {}
        for kind in ("weight", "bias"):
            parts = [getattr(part, kind) for part in (layer.query, layer.key_value)]
            weights[f"self_attn.in_proj_{kind}"] = torch.cat(parts)
            for name, part in {
                "self_attn.out_proj": layer.out, "norm1": layer.norm1, "norm2": layer.norm2,
                "linear1": layer.feed_forward[0], "linear2": layer.feed_forward[2],
            }.items():  # fmt: skip
                weights[f"{name}.{kind}"] = getattr(part, kind)
        x = torch.func.functional_call(reference, weights, x)
    return x


def events(batch, sequence):
    start, stop = batch.offsets[sequence : sequence + 2].tolist()
    return [
        {field: int(column[i]) for field, column in batch.codes.items()}
        | {"position": stop - i, "age": 1 + int(8 * math.log2(1 + max(0, batch.ages[i])))}
        for i in range(start, stop)
    ]


def token(model, event, *fields):
    table, starts = model.embedding.table.weight, model.embedding.starts
    return sum(table[starts[field] + event[field]] for field in fields if event[field])


def nce(anchor, positive, negatives):
    scores = torch.stack([anchor @ other for other in (positive, *negatives)]) / 0.1
    return -scores.log_softmax(0)[0]


def is_masked(position):
    """The tests' fixed stand-in for the random mask."""
    return position % 3 == 1


def fuse(fusion, variant, e):
    """Each interest's ê, from the list of each one's e."""
    own = [x @ f + b[0] for x, f, b in zip(e, fusion.f, fusion.f_bias, strict=True)]
    if variant == "concat":
        return own
    if variant == "gate":
        gate = fusion.score(torch.cat(e)).sigmoid()
        return [gate * own[0], (1 - gate) * own[1]]
    if variant == "attention":
        heads = torch.stack([fusion.score(x) for x in e]).softmax(0)
        return [x * weights.repeat(len(x) // 8) for x, weights in zip(own, heads, strict=True)]
    entries = fusion.codebook.entries
    nearest = [entries[(entries - x).norm(dim=1).argmin()] for x in e]
    return [
        x + (c if variant == "codebook" else (c - x).detach())
        for x, c in zip(own, nearest, strict=True)
    ]


def run(model, batch, untouched, interests="both", fusion="codebook", masked=None):
    """The losses and the vectors. `untouched` holds each user's drawn apps."""
    apps = model.embedding.sizes["item"]
    table = model.embedding.table.weight[1 : 1 + apps]
    terms, sets, fused, vectors = defaultdict(list), [], [], []

    def log_p(task, context):
        return (table @ context + model.scorer[task].bias.weight[1:, 0]).log_softmax(0)

    def bag(some):
        items = torch.tensor([0] + [e["item"] for e in some])
        return torch.bincount(items, minlength=apps + 1)[1:].float()

    def divergence(task, context, n):
        return [F.kl_div(log_p(task, context), n / n.sum(), reduction="sum")] if n.any() else []

    def naming(task, states, some):
        pairs = zip(states[1:], some, strict=True)
        wanted = [(x, e) for x, e in pairs if task != masked or is_masked(e["position"])]
        return [-log_p(task, x)[e["item"] - 1] for x, e in wanted if e["item"]]

    def tokens(some, how, hide):
        return [
            token(model, e | {"mask": 1}, how, "age", "position", "mask")
            if hide and is_masked(e["position"])
            else token(model, e, how, "age", "position", "item", "category")
            for e in some
        ]

    def long_interest(first, rest):
        states = transformer(model.long_encoder, [first + model.retain_type, *rest])
        return model.long_pool(states[0]), states

    for user in range(len(batch)):
        launches, changes, installed = (events(batch, 3 * user + k) for k in range(3))
        r, e = model.retention_bias, []
        if interests != "short":
            x, weight = bag(installed), torch.tensor(model.config.positive_weight)
            r = r + F.normalize(x, dim=0) @ table
            logits = table @ model.autoencoder(r)
            terms["ae"].append(F.binary_cross_entropy_with_logits(logits, x, pos_weight=weight))

        if interests != "long":
            x = tokens(launches, "action", hide=masked in ("dist", "user"))
            states = transformer(model.short_encoder, [r, *x])
            e.append(states.mean(0))
            n = bag(events(batch.future, user))
            n = n.log1p() if model.config.log_counts else n
            if masked == "dist":
                terms["dist"] += naming("dist", states, launches)
            else:
                terms["dist"] += divergence("dist", model.distribution(e[0]), n)

        if interests != "short":
            y = tokens(changes, "role", hide=masked in ("re", "sem", "user"))
            e_l, states = long_interest(r, y)
            e.append(e_l)
            slots = (token(model, event, "role", "age", "position") for event in changes)
            decoded = states if masked == "re" else transformer(model.decoder, [e_l, *slots])
            terms["re"] += naming("re", decoded, changes)
            if masked == "sem":
                terms["sem"] += naming("sem", states, changes)
            else:
                ins, outs = (
                    [event for event in changes if event["role"] == role and event["item"]]
                    for role in (INSTALL, UNINSTALL)
                )
                never = events(untouched, user)
                assert len(never) <= len(ins)
                assert not (bag(never) * bag(launches + changes + installed)).any()
                if ins and outs and never:
                    each = ([token(model, a, "item") for a in some] for some in (ins, never, outs))
                    sets.append([F.normalize(long_interest(0, x)[0], dim=0) for x in each])

        fused.append(fuse(model.fusion, fusion, e))
        vectors.append(torch.cat(fused[-1]) if fusion == "concat" else sum(fused[-1]))
        if masked == "user":
            hidden = [event for event in launches + changes if is_masked(event["position"])]
            terms["user"] += divergence("user", model.from_fused(vectors[-1]), bag(hidden))

    for i, (u_in, u_no, _) in enumerate(sets):
        terms["sem"].append(nce(u_in, u_no, [s[2] for s in (sets[i:] + sets[:i])[:31]]))
    if interests == "both" and masked != "user":
        q = [F.normalize(hats[1], dim=0) for hats in fused]
        for i, hats in enumerate(fused):
            p = F.normalize(hats[0], dim=0)
            terms["user"].append(nce(p @ model.user_form, q[i], (q[i + 1 :] + q[:i])[:31]))
    losses = {
        f"masked {task}" if task == masked else task: torch.stack(values).mean()
        for task, values in terms.items()
        if values
    }
    return losses, torch.stack(vectors)


def assert_agrees(model, batch, monkeypatch, **variant):
    """Compares the losses, their gradients and the vectors. Returns the losses."""
    with torch.no_grad():  # These start as identities and zeros, which would hide mistakes.
        for weight in (model.fusion.f, model.fusion.f_bias, model.user_form, model.retention_bias):
            weight += 0.2 * torch.randn_like(weight)
    drawn, draw = [], model.untouched
    monkeypatch.setattr(model, "untouched", lambda *given: drawn.append(draw(*given)) or drawn[0])
    monkeypatch.setattr(
        "habitus.methods.mafn.model.random_mask", lambda some, _: is_masked(some.positions)
    )
    losses = model.losses(batch)
    expected, vectors = run(model, batch, drawn[0] if drawn else None, **variant)
    torch.testing.assert_close(losses, expected)
    fast, slow = (gradients(model, sum(terms.values())) for terms in (losses, expected))
    torch.testing.assert_close(fast, slow, atol=1e-4, rtol=1e-3)
    if "masked" in variant:  # Masks are for training alone.
        monkeypatch.setitem(globals(), "is_masked", lambda position: position < 0)
        vectors = run(model, batch, drawn[0] if drawn else None, **variant)[1]
    torch.testing.assert_close(model.embed(batch), vectors)
    return losses

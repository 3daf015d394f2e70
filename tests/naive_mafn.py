"""MAFN's losses one user at a time, with torch's own Transformer layer and dense item vectors."""

import math

import torch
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
        {label: int(column[i]) for label, column in batch.codes.items()}
        | {"position": stop - i, "age": 1 + int(8 * math.log2(1 + max(0, batch.ages[i])))}
        for i in range(start, stop)
    ]


def token(model, event, *fields):
    table, starts = model.embedding.table.weight, model.embedding.starts
    return sum(table[starts[field] + event[field]] for field in fields if event[field])


def nce(anchor, positive, negatives):
    scores = torch.stack([anchor @ other for other in (positive, *negatives)]) / 0.1
    return -scores.log_softmax(0)[0]


def run(model, batch, untouched):
    """The losses and the vectors. `untouched` holds each user's drawn apps."""
    apps = model.embedding.sizes["item"]
    table = model.embedding.table.weight[1 : 1 + apps]
    terms = {task: [] for task in ("ae", "dist", "re", "sem", "user")}
    sets, fused = [], []

    def logits(task, context):
        return table @ context + model.scorer[task].bias.weight[1:, 0]

    def bag(some):
        return torch.bincount(torch.tensor([0] + [e["item"] for e in some]), minlength=apps + 1)[
            1:
        ].float()

    for user in range(len(batch)):
        launches, changes, installed = (events(batch, 3 * user + k) for k in range(3))
        x = bag(installed)
        r = F.normalize(x, dim=0) @ table + model.retention_bias
        weight = torch.tensor(model.config.positive_weight)
        terms["ae"].append(
            F.binary_cross_entropy_with_logits(table @ model.autoencoder(r), x, pos_weight=weight)
        )

        shared = ("item", "category", "age", "position")
        e_s = transformer(
            model.short_encoder, [r, *(token(model, e, "action", *shared) for e in launches)]
        ).mean(0)
        n = bag(events(batch.future, user))
        if n.any():
            n = n.log1p() if model.config.log_counts else n
            log_p = logits("dist", model.distribution(e_s)).log_softmax(0)
            terms["dist"].append(F.kl_div(log_p, n / n.sum(), reduction="sum"))

        y = [token(model, e, "role", *shared) for e in changes]
        e_l = model.long_pool(transformer(model.long_encoder, [r + model.retain_type, *y])[0])
        decoded = transformer(
            model.decoder, [e_l, *(token(model, e, "role", "age", "position") for e in changes)]
        )
        for state, event in zip(decoded[1:], changes, strict=True):
            if event["item"]:
                terms["re"].append(-logits("re", state).log_softmax(0)[event["item"] - 1])

        ins, outs = (
            [e for e in changes if e["role"] == role and e["item"]] for role in (INSTALL, UNINSTALL)
        )
        never = events(untouched, user)
        assert len(never) <= len(ins)
        assert not (bag(never) * bag(launches + changes + installed)).any()
        if ins and outs and never:
            tokens = (
                [model.retain_type, *(token(model, e, "item") for e in some)]
                for some in (ins, never, outs)
            )
            sets.append(
                [
                    F.normalize(model.long_pool(transformer(model.long_encoder, t)[0]), dim=0)
                    for t in tokens
                ]
            )

        fusion, hats = model.fusion, []
        for e, f, b in zip((e_s, e_l), fusion.f, fusion.f_bias, strict=True):
            c = fusion.codebook.entries[(fusion.codebook.entries - e).norm(dim=1).argmin()]
            own = e @ f + b[0]
            hats.append(own + (c if fusion.kind == "codebook" else (c - own).detach()))
        fused.append(hats)

    for i, (u_in, u_no, _) in enumerate(sets):
        terms["sem"].append(nce(u_in, u_no, [s[2] for s in (sets[i:] + sets[:i])[:31]]))
    q = [F.normalize(hats[1], dim=0) for hats in fused]
    for i, hats in enumerate(fused):
        p = F.normalize(hats[0], dim=0)
        terms["user"].append(nce(p @ model.user_form, q[i], (q[i + 1 :] + q[:i])[:31]))
    losses = {task: torch.stack(values).mean() for task, values in terms.items()}
    return losses, torch.stack([short + long for short, long in fused])

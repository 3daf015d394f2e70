"""Equations 2 to 11 of CM-PTM, one user and one head at a time, on a model's own weights."""

import torch

from habitus.methods.cm_ptm.attention import ACROSS, WITHIN

LABEL_OF = {"T2": "category", "T3": "item", "T4": "action"}


def behaviour_embedding(model, batch, user, k):
    """Equations 2 and 3, with the start token first."""
    embedding = model.embedding
    fields = embedding.fields
    table = fields.table.weight
    positions = table[fields.starts["position"] + 1 + k * embedding.positions :]
    start, stop = batch.offsets[user * batch.sequences + k :][:2].tolist()
    rows = [positions[0]]
    for event in range(start, stop):
        row = positions[stop - event]
        for label in embedding.field_names:
            if code := batch.codes[label][event]:
                row = row + table[fields.starts[label] + code]
        rows.append(row)
    return torch.stack(rows)


def attend(weights, k, kind, queries, keys):
    """Equation 4 or 5."""
    heads = []
    for w_q, w_k, w_v in zip(
        weights.w_q[k, kind], weights.w_k[k, kind], weights.w_v[k, kind], strict=True
    ):
        scores = (queries @ w_q) @ (keys @ w_k).T / w_q.shape[1] ** 0.5
        heads.append(scores.softmax(1) @ (keys @ w_v))
    return (torch.cat(heads, 1) @ weights.w_o[k, kind]).mean(0)


def encode(model, batch, user):
    """Each source's c, and each source's g."""
    e = [behaviour_embedding(model, batch, user, k) for k in range(batch.sequences)]
    g = [attend(model.attention, k, WITHIN, own, own) for k, own in enumerate(e)]
    if len(e) == 1:
        return [torch.zeros_like(g[0])], g
    c = [
        attend(model.attention, k, ACROSS, own, torch.cat(e[:k] + e[k + 1 :]))
        for k, own in enumerate(e)
    ]
    return c, g


def embed(model, batch):
    """Equation 6, downstream."""
    encoded = (encode(model, batch, user) for user in range(len(batch)))
    return torch.stack([torch.cat(c + g) for c, g in encoded])


def f_attn(module, r, z):
    w_q, w_k, w_v = module.qkv.weight.chunk(3)
    weights = torch.stack([(w_q @ x) @ (w_k @ x) / len(x) ** 0.5 for x in (r, z)]).softmax(0)
    return weights[0] * (w_v @ r) + weights[1] * (w_v @ z)


def cascade(model, u, tasks):
    """Equations 7 and 8: T1's logits and the other tasks' q."""
    outputs, z = {}, None
    for task in tasks:
        r = model.tower[task](u)
        outputs[task] = r if z is None else f_attn(model.f_attn[task], r, z)
        if model.config.cascade and task != tasks[-1]:
            z = model.f_info[task](outputs[task])
    return outputs


def loss(model, vocabulary, batch, t4_sources):
    """Equations 9 to 11. Each term is a mean over the users who have its label."""
    config, targets = model.config, batch.targets
    inter, intra = {}, {}
    for user in range(len(batch)):
        c, g = encode(model, batch, user)
        outputs = [cascade(model, torch.cat(u), config.tasks) for u in zip(c, g, strict=True)]
        for k, output in enumerate(outputs):
            if "T1" in output:
                inter.setdefault(k, []).append(-output["T1"].log_softmax(0)[targets.source[user]])
        for k, source in enumerate(vocabulary.sources):
            for task, q in outputs[k if config.multi_sequence else 0].items():
                if task == "T1" or (task == "T4" and source not in t4_sources):
                    continue
                code = targets.codes[LABEL_OF[task]][user, k]
                if not code or (config.supervise == "winner" and targets.source[user] != k):
                    continue
                usage = vocabulary.usage[LABEL_OF[task]]
                rows = model.output[task].table.weight[usage.sources == k]
                y = usage.codes[usage.sources == k].tolist().index(code)
                p = (rows[:, :-1] @ q + rows[:, -1]).softmax(0)
                intra.setdefault((k, task), []).append(-p[y].log())
    l_inter, l_intra = (
        sum(torch.stack(term).mean() for term in terms.values()) for terms in (inter, intra)
    )
    return config.inter_weight * l_inter + (1 - config.inter_weight) * l_intra

"""AdaptSSR, against a version written one user at a time."""

import itertools

import torch
from naive_baselines import (
    assert_agree,
    build,
    calls,
)
from torch.nn import functional as F

from habitus.history.batch import Batch
from habitus.methods.baselines import adaptssr, tokens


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
    seen = set()
    for _ in range(30):
        view, hidden = adaptssr.augmented(events)
        items = view.codes["item"]
        assert events.segment_ids[items].equal(view.segment_ids)
        if len(items) < len(rows):
            assert view.offsets.diff().tolist() == [0, 1, 2, 4, 0, 8]
            assert (items.diff()[view.segment_ids.diff() == 0] == 1).all()
        elif hidden is None:
            assert items.sort().values.equal(rows) and 0 < (items != rows).sum() <= 3 + 6 + 12
        seen.add((len(items), hidden is None))
    assert len(seen) == 3

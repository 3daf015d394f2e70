"""The ablations of CM-PTM's Table IV: each removes what it should, and nothing else."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from logs import QUICK, START, gradients, matrix, open_history, training_batch

import habitus
from habitus.methods.cm_ptm.model import CMPTM, CMPTMConfig

FIELDS = {"T1": "source", "T2": "category", "T3": "item", "T4": "action"}
SOURCES = ["centre", "games", "shop"]


def build(store, **settings):
    torch.manual_seed(0)
    config = CMPTMConfig(
        dim=16, length=9, item_dropout=0, **CMPTMConfig.presets["plain"], **settings
    )
    model = CMPTM(config, open_history(store)[1]).eval()
    return model, training_batch(store, model.view)


def towers_reached(model, batch):
    """For each task, the tasks whose towers its loss trains."""
    reached = {}
    for task in model.losses(batch):
        found = gradients(model, model.losses(batch)[task])
        trained = [name.split(".") for name, gradient in found.items() if gradient.any()]
        reached[task] = sorted({path[1] for path in trained if path[0] == "tower"})
    return reached


def with_other_targets(batch, field, where=True):
    """Each user gets their neighbour's targets for a field, `where` [B, S] is true."""
    targets = batch.targets
    if field == "source":
        return replace(batch, targets=replace(targets, source=targets.source.roll(1)))
    own = targets.codes[field]
    other = torch.where(torch.as_tensor(where), own.roll(1, 0), own)
    return replace(batch, targets=replace(targets, codes=targets.codes | {field: other}))


def depends_on(model, batch, field, where=True):
    before, after = (model.losses(b) for b in (batch, with_other_targets(batch, field, where)))
    return not torch.equal(sum(before.values()), sum(after.values()))


@pytest.mark.parametrize("removed", [None, *FIELDS])
def test_a_removed_task_loses_its_targets_and_is_bypassed_in_the_cascade(store, removed):
    kept = [task for task in FIELDS if task != removed]
    model, batch = build(store, tasks=kept)
    assert [task for task, field in FIELDS.items() if depends_on(model, batch, field)] == kept
    assert towers_reached(model, batch) == {task: kept[: n + 1] for n, task in enumerate(kept)}
    assert not any(removed in name.split(".") for name, _ in model.named_parameters())


def test_without_the_cascade_no_task_sees_another(store):
    assert towers_reached(*build(store, cascade=False)) == {task: [task] for task in FIELDS}


@pytest.mark.parametrize("multi_sequence", [True, False])
def test_only_a_merged_sequence_knows_the_order_across_sources(store, multi_sequence):
    settings = QUICK | {"preset": "plain", "dim": 16}  # since ages would tell the order too
    model = habitus.pretrain(store, "cm-ptm", multi_sequence=multi_sequence, **settings)
    game, shop = ("games", "launch", "1"), ("shop", "click", "2")
    rows = [
        (user, START + pd.Timedelta(days=day), *event)
        for user, order in enumerate([(game, game, shop), (shop, game, game)])
        for day, event in enumerate(order)
    ]
    log = pd.DataFrame(rows, columns=["user", "time", "source", "action", "item"])
    one, other = matrix(model.embed(log, allow_later_model=True))
    assert np.allclose(one, other, atol=1e-6) == multi_sequence
    # With one sequence, CGFA has nothing to attend to.
    c, g = np.split(one, 2)
    assert (len(g), c.any(), g.any()) == (48 if multi_sequence else 16, multi_sequence, True)


@pytest.mark.parametrize(
    "sources", [["games"], ["centre", "shop"]], ids=["w/o fine-grained", "w/o coarse-grained"]
)
def test_a_removed_source_reaches_neither_training_nor_the_vector(log, sources):
    def train(events):
        return habitus.pretrain(events, "cm-ptm", sources=sources, dim=16, **QUICK)

    def relabelled(source):
        is_changed = log.source == source
        return log.assign(item=log.item.mask(is_changed, "1"))

    model = train(log)
    assert model.method.width == 2 * len(sources) * 16
    for source in SOURCES:
        is_same = model.embed(relabelled(source)).equals(model.embed(log))
        assert is_same != (source in sources)
    removed = next(source for source in reversed(SOURCES) if source not in sources)
    assert train(relabelled(removed)).id == model.id


@pytest.mark.parametrize("supervise", ["all", "winner"])
def test_winner_supervises_only_the_next_events_source(store, supervise):
    model, batch = build(store, supervise=supervise)
    is_winner = batch.targets.source[:, None] == torch.arange(len(SOURCES))
    assert depends_on(model, batch, "item", is_winner)
    assert depends_on(model, batch, "item", ~is_winner) == (supervise == "all")


def test_lambda_weighs_the_source_task_against_the_others(store):
    (even, batch), (uneven, _) = (build(store, inter_weight=weight) for weight in (0.5, 0.2))
    ratios = [uneven.losses(batch)[task] / even.losses(batch)[task] for task in FIELDS]
    torch.testing.assert_close(torch.stack(ratios), torch.tensor([0.4, 1.6, 1.6, 1.6]))

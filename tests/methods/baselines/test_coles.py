"""CoLES: its loss, its GRU and its slices."""

import itertools

import numpy as np
import torch
from logs import CUTOFF, gradients, open_history
from naive_baselines import (
    assert_agree,
    build,
    calls,
    spans,
)
from torch import nn
from torch.nn import functional as F

from habitus.history.sampler import BatchPlan
from habitus.history.views import SequenceView
from habitus.methods.baselines import coles, gru_kernel
from habitus.methods.baselines.recurrent import FieldGRU
from habitus.methods.baselines.subsequence_sampler import SubsequenceSampler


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


def test_slices_are_runs_of_one_users_history(store):
    history, _, event_index = open_history(store)
    slices, view = SubsequenceSampler(history, event_index, 1, 5, (3, 9), 4), SequenceView(1000)
    assert len(slices.history) == (history.lengths >= 4).sum()
    batch = slices.batch(BatchPlan(np.arange(len(slices.history))), view, np.random.default_rng(0))
    assert set(batch.offsets.diff().tolist()) == set(range(3, 10))
    full = view.inputs(event_index, slices.history)
    for k, span in enumerate(spans(batch)):
        own = full.ages[spans(full)[k // 5]]
        assert (own.unfold(0, span.stop - span.start, 1) == batch.ages[span]).all(1).any()


def test_the_gru_is_told_each_events_hour_and_weekday(store, log):
    method, _ = build(store, "coles")
    history, _, event_index = open_history(store)
    seen = calls(method.models[0].gru)
    method.embed(method.view.inputs(event_index, history))
    codes, times = seen[0][0][0], log[log.time < CUTOFF].sort_values(["user", "time"]).time.dt
    assert codes["hour"].tolist() == (1 + times.hour).tolist()
    assert codes["weekday"].tolist() == (1 + (times.day_of_week - 3) % 7).tolist()  # from Thursday

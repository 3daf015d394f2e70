import naive_cm_ptm as naive
import pytest
import torch
from logs import QUICK, gradients, open_history, training_batch

import habitus
from habitus.methods.cm_ptm import attention
from habitus.methods.cm_ptm import attention_cpu as attention_kernel
from habitus.methods.cm_ptm.model import CMPTM, CMPTMConfig

VARIANTS = {
    "default": {},
    "w/o fine-grained": {"sources": ["games"]},
    "w/o coarse-grained": {"sources": ["shop", "centre"]},
    "w/o multi-seq": {"multi_sequence": False},
    "w/o T1": {"tasks": "T2,T3,T4"},
    "w/o T2": {"tasks": "T1,T3,T4"},
    "w/o T3": {"tasks": "T1,T2,T4"},
    "w/o T4": {"tasks": "T1,T2,T3"},
    "w/o cascade": {"cascade": False},
    "winner only": {"supervise": "winner", "inter_weight": 0.2, "heads": 4},
    "T4 elsewhere": {"action_sources": "shop"},
}


def build(store, **settings):
    torch.manual_seed(0)
    config = CMPTMConfig(
        **CMPTMConfig.presets["plain"] | {"dim": 16, "length": 9, "item_dropout": 0} | settings
    )
    vocabulary = open_history(store, sources=config.sources)[1]
    model = CMPTM(config, vocabulary)
    return model, vocabulary, training_batch(store, model.view, config.sources)


def assert_agrees_with_the_equations(model, vocabulary, batch):
    expected = naive.embed(model, batch)
    torch.testing.assert_close(model.embed(batch), expected)
    with torch.no_grad():
        torch.testing.assert_close(model.embed(batch), expected)
    fast = sum(model.losses(batch).values())
    slow = naive.loss(model, vocabulary, batch, model.config.action_sources or ["games"])
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(gradients(model, fast), gradients(model, slow), atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=VARIANTS)
def test_outputs_and_gradients_agree_with_the_equations(store, settings):
    assert_agrees_with_the_equations(*build(store, **settings))


def test_the_gpu_path_agrees_with_the_equations(store, monkeypatch):
    monkeypatch.setattr(attention_kernel, "pool_fused", attention.pool_grouped)
    assert_agrees_with_the_equations(*build(store))


def test_the_batch_has_empty_full_and_unlabelled_sources(store):
    _, _, batch = build(store)
    assert {0, 9} <= set(batch.offsets.diff().tolist())
    assert (batch.targets.codes["action"] == 0).any()


def test_the_paper_preset(store):
    model = habitus.pretrain(store, "cm-ptm", preset="paper", epochs=1, cuts=1)
    config = model.config
    assert (config.batch_size, config.learning_rate, config.negatives) == (512, 1e-4, "all")
    assert (config.length, config.heads, config.inter_weight) == (256, 2, 0.5)
    assert model.method.width == 6 * 64


def test_a_source_that_is_left_out_does_not_reach_the_vector(log):
    model = habitus.pretrain(log, "cm-ptm", sources="games", **QUICK)
    users = sorted(set(log.user))
    assert model.embed(log).equals(model.embed(log[log.source == "games"], users=users))
    with pytest.raises(habitus.HabitusError, match=r"item 0\.0%"):
        model.embed(log.assign(item="other"))


@pytest.mark.parametrize("setting", ["sources", "action_sources"])
def test_an_unknown_source_is_refused(store, setting):
    with pytest.raises(habitus.HabitusError, match=r"'shopp'.*'centre', 'games', 'shop'"):
        habitus.pretrain(store, "cm-ptm", **{setting: "shopp"})

"""Fine-tuning a model on a task."""

import pandas as pd
import pytest
import torch
from games import AT, HOSTILE, SMALL, UNTIL, WINDOW, auc_of

import habitus


@pytest.mark.parametrize(
    ("method", "tune", "changed"),
    [
        ("mafn", None, {"fusion"}),
        ("cm-ptm", "top", {"attention"}),
        ("cm-ptm", None, {"activity", "attention", "embedding", "popular"}),
        ("forecast", "top", {"activity", "user"}),
    ],
)
def test_fine_tuning_changes_the_chosen_weights(game_store, method, tune, changed, tmp_path):
    short = {"mafn": {"short_length": 8, "long_length": 8}}.get(method, {"length": 16})
    model = habitus.pretrain(game_store, method, until=UNTIL, **SMALL | short)
    vectors = model.embed(game_store)
    habitus.finetune(model, game_store, "churn", tune=tune, epochs=2, output=tmp_path, **WINDOW)
    tuned = habitus.load(tmp_path)
    before, after = model.method.state_dict(), tuned.method.state_dict()
    assert {n.split(".")[0] for n in before if not torch.equal(before[n], after[n])} == changed
    assert model.embed(game_store).equals(vectors) and not tuned.embed(game_store).equals(vectors)
    assert tuned.saw(AT.value // 1000 - 1) and not tuned.saw(AT.value // 1000)


def test_fine_tuning_helps_and_is_tested_on_other_users(game_store, games):
    log, profile = games
    labels = pd.DataFrame(
        {"user": profile.user, "label": profile.user.isin(log.user[log.item == HOSTILE])}
    )
    model = habitus.pretrain(game_store, "cm-ptm", **SMALL | {"dim": 4, "length": 64})
    tuned = habitus.finetune(model, game_store, labels, at="end", epochs=12, learning_rate=0.01)
    both = habitus.evaluate(
        game_store, {"plain": model, "tuned": tuned}, [labels], at="end", seeds=2, head="logistic"
    )
    assert auc_of(both, "vectors:tuned")["value"] > auc_of(both, "vectors:plain")["value"] + 0.03
    assert (
        both.results["tasks"][0]["test_rows"] == len(labels) - tuned.training["finetuning"]["rows"]
    )

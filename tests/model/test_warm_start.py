"""Training that goes on from an earlier model."""

import numpy as np
import pytest
from logs import CUTOFF, QUICK, matrix

import habitus
from habitus import HabitusError


def test_a_warm_start_is_rotated_onto_the_earlier_model(store, tmp_path):
    first = habitus.pretrain(store, "cm-ptm", until=CUTOFF, dim=4, **QUICK)
    settings = {"start_from": first, "epochs": 3, "learning_rate": 0.03, "validation_share": 0}
    habitus.pretrain(store, output=tmp_path, **settings)
    models = first, habitus.load(tmp_path), habitus.pretrain(store, align=False, **settings)
    old, aligned, free = (matrix(model.embed(store)) for model in models)
    assert np.linalg.norm(aligned - old) < 0.7 * np.linalg.norm(free - old)
    distances = [np.linalg.norm(x[1:] - x[:-1], axis=1) for x in (aligned, free)]
    np.testing.assert_allclose(*distances, rtol=1e-3)
    record = models[1].summary()["warm_start"]
    assert record["from"] == first.id and record["moved"]["population"] < 1e-3


def test_a_full_table_makes_room_for_a_new_favourite(log):
    first = habitus.pretrain(log, until=CUTOFF, most_items=12, watched=4, **QUICK)
    log = log.assign(item=log.item.mask((log.time >= CUTOFF) & (log.user % 2 == 0), "a hit"))
    second = habitus.pretrain(log, start_from=first, epochs=1, learning_rate=1e-12)
    old, new = first.method.topics, second.method.topics
    assert sorted(new.item_row[new.item_row > 0].tolist()) == list(range(1, 13))
    kept = new.item_row[: len(old.item_row)]
    assert ((kept == old.item_row) | (kept == 0) | (old.item_row == 0)).all()
    hit = new.item_row[second.vocabulary.names["item"].to_pylist().index("a hit") + 1]
    assert hit > 0 and new.lasting.loadings[hit].abs().sum() > 0
    # It does not inherit the embedding of the item whose row it took.
    before, after = (model.method.item.table.weight[hit].abs().max() for model in (first, second))
    assert after < 1e-8 < 1e-4 < before
    assert new.watched_names() == old.watched_names()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "mafn"}, "keeps its method"),
        ({"dim": 3}, "keeps the earlier model's dim, 64"),
        ({"until": "2023-07-10"}, "--until 2023-07-10"),
    ],
)
def test_a_warm_start_that_cannot_be_is_refused(store, model, settings, message):
    with pytest.raises(HabitusError, match=message):
        habitus.pretrain(store, start_from=model, **settings)

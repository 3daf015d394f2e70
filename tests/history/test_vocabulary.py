"""The names that a model knows, and their counts."""

from logs import CUTOFF, QUICK, open_history

import habitus


def test_the_vocabulary_counts_each_source_before_the_cutoff(log, store):
    history, vocabulary, _ = open_history(store)
    table = vocabulary.not_counting(history[:10]).table.to_pandas()
    found = table[table.label == "item"].set_index(["source", "name"]).events
    indices = log.source.map({"centre": 0, "games": 1, "shop": 2})
    known = log.assign(source=indices, counts=log.user >= 10)[log.time < CUTOFF]
    expected = known.groupby(["source", "item"]).counts.sum()
    assert found.to_dict() == expected.to_dict()


def test_the_rarest_items_are_pooled_with_the_unseen(store, log):
    model = habitus.pretrain(store, "idicl", most_items=5, **QUICK)
    common = log.item.value_counts().index[:5]
    assert model.vocabulary.names["item"].to_pylist() == sorted(common)
    renamed = log.assign(
        item=log.item.where(log.item.isin(common) | log.item.isna(), "z" + log.item)
    )
    alone = log.duplicated(["user", "time"], keep=False).groupby(log.user).sum() == 0
    found, expected = (model.embed(events, users=alone.index[alone]) for events in (renamed, log))
    assert alone.any() and found.equals(expected)

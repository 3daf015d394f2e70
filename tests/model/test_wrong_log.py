"""A model notices a log, or a cutoff, that it does not fit."""

import pytest
from logs import CUTOFF, QUICK

import habitus
from habitus import HabitusError


@pytest.fixture(scope="module")
def model(store):
    return habitus.pretrain(store, **QUICK)


def test_a_log_that_the_model_does_not_know_is_refused(model, log):
    with pytest.raises(HabitusError, match=r"source 100\.0%.*item 0\.0%"):
        model.embed(log.assign(item="other " + log.item))
    with pytest.raises(HabitusError, match=r"source 0\.0%"):
        model.embed(log.head(5).drop(columns="source"))


def test_a_model_that_saw_past_the_cutoff_says_so(model, store, tmp_path):
    for at, expected in ((CUTOFF, True), (None, False)):
        summary = habitus.embed(
            model, store, tmp_path / "users.parquet", at, allow_later_model=True
        )
        assert summary["model_saw_later_events"] is expected

"""A model refuses a cutoff that it was trained beyond."""

import pandas as pd
import pytest
from logs import CUTOFF

import habitus


def test_the_last_event_trained_on_must_be_before_the_cutoff(model, store, log):
    last = log.time[log.time < CUTOFF].max()
    with pytest.raises(habitus.HabitusError, match="has seen what follows the cutoff"):
        model.embed(store, at=last)
    just_after = model.embed(store, at=last + pd.Timedelta(microseconds=1))
    assert len(just_after) == log.user[log.time <= last].nunique()

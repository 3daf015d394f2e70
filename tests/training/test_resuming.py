"""Going on from a checkpoint."""

import pytest
from logs import CUTOFF, QUICK

import habitus
import habitus.model.vectors
from habitus import HabitusError


def test_a_run_stopped_by_time_resumes_mid_epoch(store, tmp_path):
    settings = {"cuts": 2, "batch_size": 32, "until": CUTOFF}
    first = habitus.pretrain(store, output=tmp_path / "m", minutes=1e-9, **settings)
    assert (first.training["stopped_by"], first.training["examples"]) == ("minutes", 32)
    resumed = habitus.pretrain(store, output=tmp_path / "m", epochs=2, resume=True)
    assert resumed.embed(store).equals(habitus.pretrain(store, epochs=2, **settings).embed(store))


def test_resuming_something_else_is_refused(log, tmp_path):
    habitus.pretrain(log, output=tmp_path, **QUICK)
    with pytest.raises(HabitusError, match="learning_rate differs"):
        habitus.pretrain(log, output=tmp_path, resume=True, learning_rate=0.5)
    with pytest.raises(HabitusError, match="the log differs"):
        habitus.pretrain(log.assign(item=log.item[::-1].to_numpy()), output=tmp_path, resume=True)

"""Settings by name, and a user's own method."""

import re
from pathlib import Path

import pytest

import habitus
import habitus.model.vectors
from habitus import HabitusError


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dimension": 3}, "no setting 'dimension'.* dim,"),
        ({"cuts": "first"}, "cuts cannot be 'first'.*'auto' or 'last'"),
        ({"method": "cm-ptm", "heads": 5}, "multiple of heads"),
        ({"method": "cm-ptm", "tasks": "T5"}, "the tasks are T1"),
        ({"method": "mafn", "preset": "big"}, "presets are paper"),
        ({"method": "word2vec"}, "methods are .*cm-ptm"),
        ({"device": "cuda:99"}, "no device"),
        ({"until": "2020-01-01"}, "runs from 2023-07-01T00:00:00Z to 2023-07-30"),
        ({"until": "07/08/2023"}, "Cannot read '07/08/2023' as a time"),
        ({"until": "2023-07-01 01:00"}, "two different times"),
    ],
)
def test_bad_settings_are_explained(store, settings, message):
    with pytest.raises(HabitusError, match=message):
        habitus.pretrain(store, **settings)


def test_the_manuals_own_method_plugs_in(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")
    example = re.search(r"## Adding your own.*?```python\n(.*?)```", page, re.DOTALL)[1]
    assert len(example.splitlines()) < 40
    monkeypatch.setattr(habitus.methods, "_METHODS", {})
    monkeypatch.chdir(tmp_path)
    exec(example, made := {})
    model, first = made["model"], made["model"].training["checks"][0]
    assert model.training["validation_loss"] < sum(first["validation"].values())
    assert habitus.load("model").embed(made["events"]).equals(model.embed(made["events"]))

"""A saved predictor says when its inputs have drifted, and only then."""

import pytest
from planted import END, WEEK

from habitus.outputs import read_metadata


def drift(predictor, log, **options):
    return {
        t["task"]: t["drift"] for t in read_metadata(predictor.predict(log, **options))["tasks"]
    }


def test_a_log_that_only_grows_older_has_not_drifted(steady_predictor, steady_store, capsys):
    for users in (None, list(range(300, 560))):
        assert not any(drift(steady_predictor, steady_store, users=users).values())
    assert "drift" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "topic"),
    [
        (lambda log: log.assign(value=log.value * 100), "Value"),
        (lambda log: log.replace({"action": {"buy": "purchase"}}), "Events of buy"),
        (lambda log: log[(log.time < END) | (log.index % 4 == 0)], "How many events"),
    ],
)
def test_new_units_new_names_and_lost_events_show(steady, steady_predictor, change, topic, capsys):
    found = drift(steady_predictor, change(steady[0]), at=END + 2 * WEEK)
    assert all(topic in topics for topics in found.values())
    assert capsys.readouterr().err.count("have drifted") == 1

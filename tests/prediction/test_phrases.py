"""A topic's phrase, with one user's numbers."""
# ruff: noqa: E501

import numpy as np
import pytest

from habitus.prediction.features.affinity import OWN, RELATED
from habitus.prediction.features.counts import FREQUENCY, RECENCY, TIMING, VALUE, VOLUME, use_of
from habitus.prediction.features.named import Topic
from habitus.prediction.phrases import Phrase, Wording

NAN = np.nan
PLAN = Topic("plan", "{subject} is {level}", "plan", "{subject} is rare or missing")


@pytest.mark.parametrize(
    ("topic", "numbers", "horizon", "text"),
    [
        (RECENCY, {"recency": 74.2, "gap": 12}, 7, "last active 74 days ago; usually every 12 days"),
        (RECENCY, {"recency": 0.21, "gap": 0.98}, 7, "last active 5 hours ago; usually every day"),
        (RECENCY, {"recency": 1e-11, "gap": NAN}, 7, "last active a moment ago"),
        (RECENCY, {"recency": NAN, "gap": NAN}, 7, "never active so far"),
        (VOLUME, {"events_2": 1, "events_5": 1200}, 1.5, "1 event in the last 36 hours; 1,200 in all"),
        (VOLUME, {"events_2": 0, "events_5": 3}, 1 / 24, "no events in the last hour; 3 in all"),
        (VOLUME, {"events_2": 0, "events_5": 0}, 7, "no events so far"),
        (FREQUENCY, {"days_2": 8, "days_5": 9}, 7, "events on 7 of the last 7 days; 9 days with events in all"),
        (FREQUENCY, {"days_2": 1, "days_5": 9}, 1 / 24, "9 days with events in all"),
        (VALUE, {"value_2": -9.5, "value_5": 1234.5}, 1, "total value of -9.50 in the last day; 1,234 in all"),
        (TIMING, {"weekend": 0.25, "hour": 0}, 7, "25% of events at weekends"),
        (OWN, {"visits": 0, "recency": NAN, "gap": NAN}, 7, "has never used this item"),
        (RELATED, {"affinity_0": 0.1}, 7, "uses fewer of the items that go with this one than most users"),
        (use_of("{0}; {x}"), {"lately": 0, "count": 0, "age": NAN}, 7, "{0}; {x}: no events so far"),
        (PLAN, {"{a}": 0, "subject": 1}, 7, "plan is subject"),
        (PLAN, {"a": 0}, 7, "plan is rare or missing"),
    ],
)  # fmt: skip
def test_a_phrase_reads_as_english(topic, numbers, horizon, text):
    phrase = Phrase(topic, {key: index for index, key in enumerate(numbers)})
    x = np.array(list(numbers.values()), float)
    assert phrase.of(x, False, Wording(horizon, ("stay", "leave"))) == text

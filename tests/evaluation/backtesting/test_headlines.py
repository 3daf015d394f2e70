"""The first sentence claims no more than was measured."""

import numpy as np
import pytest

from habitus.evaluation.backtesting.analysis import verdict
from habitus.evaluation.backtesting.headlines import headline

LABELS = np.arange(100) % 2


def first_sentence(own, rule, margin):
    def estimate(value):
        return {"value": value, "low": value - margin, "high": value + margin}

    task = {
        "outcome": "yes or no", "positives": "those who left", "rule": "sorting by last visit",
        "measure": {"predictor": estimate(own), "rule": estimate(rule)},
        "verdict": verdict(estimate(own - rule), "yes or no", LABELS), "money": None,
        "bottom_share": None,
        "measure_name": "top_share", "cutoffs": [{"predicted_total": 5, "real_total": 6}],
    }  # fmt: skip
    return headline(task)[0]


@pytest.mark.parametrize(
    ("own", "rule", "margin", "ending"),
    [
        (0.41, 0.32, 0.02, "4.1 times chance, and 1.3 times sorting by last visit."),
        (0.41, 0.40, 0.002, "4.1 times chance, and 1.02 times sorting by last visit."),
        (0.41, 0.32, 0.1, "but not measurably better than sorting by last visit, which held 32%."),
        (0.3, 0.4, 0.02, "3.0 times chance, but worse than sorting by last visit, which held 40%."),
        (0.11, 0.3, 0.02, "than chance, and worse than sorting by last visit, which held 30%."),
        (0.41, 0, 0.02, "4.1 times chance, against 0% for sorting by last visit."),
    ],
)
def test_it_says_how_the_list_stands_with_chance_and_the_rule(own, rule, margin, ending):
    sentence = first_sentence(own, rule, margin)
    assert sentence.startswith(f"The top 10% of the list held {own:.0%} of those who left: ")
    assert sentence.endswith(ending)


def test_a_larger_error_is_worse_and_a_few_cases_decide_nothing():
    lead = {"value": 2, "low": 1, "high": 3}
    assert [verdict(lead, outcome, LABELS) for outcome in ("number", "amount")] == [
        "worse",
        "better",
    ]
    assert verdict(lead, "amount", np.arange(100) < 9) == "too little data"

"""When a gain is not called one."""

import numpy as np
import pandas as pd
from logs import START

import habitus

DAY = pd.Timedelta(days=1)
END = START + 120 * DAY


def test_too_few_labels_get_no_ordinary_verdict(shop, shop_model):
    labels = pd.DataFrame({"user": range(19), "label": [0, 1] * 9 + [0]})
    evaluation = habitus.evaluate(shop, shop_model, [labels], at="end")
    assert evaluation.results["tasks"][0]["verdicts"][0]["verdict"] == "too little data"
    assert "Too little data" in evaluation.html


def test_a_head_that_loses_to_the_last_label_has_no_gain(shop):
    rng = np.random.default_rng(0)
    trait = rng.integers(2, size=300)
    cutoffs = [START + days * DAY for days in (30, 50, 70, 90)]
    labels = pd.concat(
        pd.DataFrame({"user": range(300), "at": at, "label": trait ^ (rng.random(300) < 0.03)})
        for at in cutoffs
    )
    # Vectors that know a little of the trait, where the counts know nothing.
    labels = labels[labels["at"] > cutoffs[1]]
    vectors = pd.concat(
        pd.DataFrame({"user": range(300), "at": at, "x": trait + rng.normal(0, 0.5, 300)})
        for at in cutoffs
    )
    earlier = pd.DataFrame({"user": range(300), "at": cutoffs[0], "label": trait})
    quiet = shop[:3000].assign(user=np.arange(3000) % 300, time=np.resize([START, END], 3000))
    found = habitus.evaluate(
        quiet, tasks=[pd.concat([earlier, labels])], embeddings=vectors, horizon="14d", seeds=1
    ).results["tasks"][0]
    assert found["sets"]["rule"]["estimate"]["value"] > 0.9
    assert found["sets"]["all"]["gain"]["low"] > 0
    assert found["verdicts"][0]["verdict"] == "behind the simple rule"

"""What a task knows of its own: the simple rule, and an item's record and age."""

import numpy as np
import pandas as pd
import pytest
from tiny_logs import AT, TICK, log_of

from habitus.tasks import make_task, open_context


def test_the_last_label_is_known_only_once_its_horizon_has_closed():
    users = [f"u{n}" for n in range(10)]
    table = pd.concat(
        pd.DataFrame({"user": users, "at": AT + pd.Timedelta(days=days), "label": label})
        for days, label in ((-20, 0.5), (-7, 1.5), (-6, 2.5), (0, 3.5))
    )
    log = log_of(*((user, -30, None, "open") for user in users))
    with open_context(log, [table], True, horizon="7d") as context:
        task = make_task(table, context)
        found = task.rule_features(task.rows)
    np.testing.assert_array_equal(found[:, 0], [np.nan, 0.5, 0.5, 1.5] * 10)


def test_an_items_conversions_are_counted_before_the_cutoff():
    log = log_of(
        ("a", -2, "go", "click"), ("a", -TICK, "go", "install"),
        ("b", -1, "go", "click"), ("b", 0, "go", "install"),
        ("c", 0, "go", "click"), ("d", -1, "chess", "click"), ("e", -1, "chess", "click"),
    )  # fmt: skip
    with open_context(log, ["convert:click>install"], True, at=AT) as context:
        task = make_task("convert:click>install", context)
        rows = task.label_table(context.cutoff)
        rate = (1 + 10 / 4) / (2 + 10)
        np.testing.assert_allclose(task.item_features(rows), [[2, 1, rate]])
        np.testing.assert_allclose(task.rule_features(rows), [[rate]])


@pytest.mark.parametrize(("age", "odds"), [(30, 1), (3.5, 2), (0.1, 7), (-1, 1)])
def test_an_item_that_had_part_of_a_horizon_is_likelier_in_a_full_one(age, odds):
    with open_context(log_of(("a", -age, "go", "launch")), ["adopt:go"], True, at=AT) as context:
        assert np.exp(make_task("adopt:go", context).log_odds_shift()) == pytest.approx(odds)

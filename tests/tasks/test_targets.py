"""Tasks about a set of items, and tables of targets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from tiny_logs import labels, log_of

from habitus import HabitusError
from habitus.tasks import with_targets
from habitus.tasks.targets import Target, read_targets

LOG = log_of(
    ("new", -5, "bread", "buy"), ("new", 1, "milk", "buy"),
    ("never", -5, "bread", "buy"), ("never", 1, "bread", "buy"),
    ("lapsed", -50, "milk", "buy"), ("lapsed", 1, "tea, green", "buy"),
    ("steady", -50, "milk", "buy"), ("steady", -2, "tea, green", "buy"),
    ("mailed", -5, "milk", "email_sent"), ("mailed", 1, "milk", "email_sent"),
)  # fmt: skip
LOG["category"] = LOG["item"].map({"milk": "drinks", "tea, green": "drinks", "bread": "food"})
WHERE = "category = 'drinks' and action = 'buy'"


@pytest.mark.parametrize(
    ("target", "options"),
    [("-category:drinks", {}), ('-any:milk, "tea, green"', {}), ("", {"where": WHERE})],
)
def test_eligibility_and_labels_follow_the_set(target, options):
    adopters = {"new": 1, "never": 0, "mailed": 0, "early": 0}
    assert labels(LOG, f"adopt{target}", **options) == adopters
    assert labels(LOG, f"adopt-new{target}", **options) == adopters
    assert labels(LOG, f"return{target}", **options) == {"lapsed": 1}
    assert labels(LOG, f"use{target}", **options) == adopters | {"lapsed": 1, "steady": 0}


@pytest.mark.parametrize("name", ["category:drinks", "milk,bread", "any:milk"])
def test_whatever_follows_the_plain_verb_is_an_item(name):
    log = LOG.replace({"item": {"milk": name}})
    assert labels(log, f"adopt:{name}") == labels(LOG, "adopt:milk")


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("adopt:Drinks", "is a category.*'adopt-category:drinks'"),
        ("use-any:milk,drinks", "'use-category:drinks'"),
        ("use-any:milk,brad", "no item 'brad'. The nearest are 'bread'"),
        ("use-any:milk,,bread", "Cannot read the list"),
        ('use-any:"milk', "Cannot read the list"),
        ("return-category:milk", "no category 'milk'"),
        ("adopt", "adopt needs a target"),
        ("churn-category:drinks", "no task.*adopt-category:CATEGORY"),
    ],
)
def test_a_mistake_in_a_target_is_explained(task, message):
    with pytest.raises(HabitusError, match=message):
        labels(LOG, task)


def test_a_table_holds_items_categories_and_lists(tmp_path):
    file = tmp_path / "targets.csv"
    file.write_text(
        "Product ID;Category;List;Capacity\n007;;;5\nsequel;games;;\n;drinks;;0\n"
        "milk;;breakfast;20\n;;;\nbread;;breakfast;\n007;;;5\n"
    )
    expected = [
        Target("item", "007", capacity=5),
        Target("item", "sequel", category="games"),
        Target("category", "drinks", capacity=0),
        Target("list", "breakfast", ("milk", "bread"), capacity=20),
    ]
    assert read_targets(file, {}) == expected
    assert with_targets(["churn", "adopt-new"], file, {}) == [
        "churn", "adopt-new:007", "adopt-new:sequel", "adopt-new-category:drinks",
        "adopt-new-list:breakfast",
    ]  # fmt: skip


@pytest.mark.parametrize(
    "given",
    [
        [1, 2],
        np.array([1, 2]),
        pd.Series(["1", "2"]),
        pd.DataFrame({"item": [1.0, 2.0], "capacity": [None, None]}),
        pl.DataFrame({"item": [1, 2]}),
    ],
)
def test_items_may_come_in_any_collection(given):
    assert read_targets(given, {}) == [Target("item", "1"), Target("item", "2")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("milk\nbread\n", "needs a header"),
        ("item\n", "empty"),
        ("item,capacity\nmilk,-1\n", "capacity of 'milk' is '-1'"),
        ("item,capacity\nmilk,2.5\n", "whole number"),
        ("item,capacity\nmilk,1\nmilk,2\n", "rows for 'milk'.*disagree"),
        ("item,list,capacity\nmilk,a,1\nbread,a,2\n", "one capacity"),
        ("item,category,list\n,drinks,a\n", "list 'a' has no item"),
        ("item,capacity\n,3\n", "neither item nor category"),
    ],
)
def test_a_mistake_in_the_table_is_explained(tmp_path, text, message):
    (tmp_path / "targets.csv").write_text(text)
    with pytest.raises(HabitusError, match=message):
        read_targets(tmp_path / "targets.csv", {})


def test_a_table_needs_a_task_without_a_target():
    with pytest.raises(HabitusError, match="--task adopt"):
        with_targets(["adopt:milk"], ["bread"], {})

"""Each task's rows, on logs small enough to write the right answer out."""

import pandas as pd
import pytest
from tiny_logs import AT, TICK, labels, log_of

from habitus import HabitusError
from habitus.prediction.features.builder import FeatureBuilder
from habitus.tasks import make_task, open_context
from habitus.tasks.splits import split_task

ADOPTION = log_of(
    *((user, -5, "chess", "launch") for user in "abcdef"),
    ("a", 0, "go", "launch"),  # at the cutoff: in the window
    ("b", 7 - TICK, "go", "launch"),
    ("c", 7, "go", "launch"),  # at the window's end: out of it
    ("d", -TICK, "go", "launch"),  # already a user
    ("d", 1, "go", "launch"),
    ("e", -1, "go", "click"),
    ("e", 1, "go", "launch"),
    ("f", 1, "go", "click"),
    ("g", 1, "go", "launch"),  # nothing is known of them at the cutoff
)


@pytest.mark.parametrize("kind", ["adopt", "adopt-new"])
def test_adopt(kind):
    assert labels(ADOPTION, f"{kind}:go") == {"early": 0, "a": 1, "b": 1, "c": 0, "f": 1}
    played = labels(ADOPTION, f"{kind}:go", actions=["launch"])
    assert played == {"early": 0, "a": 1, "b": 1, "c": 0, "e": 1, "f": 0}


def test_adopt_new_says_when_the_item_is_old(capsys):
    labels(log_of(("a", -31, "go", "launch")), "adopt-new:go")
    assert "is not new" in capsys.readouterr().err
    labels(log_of(("a", -29, "go", "launch")), "adopt-new:go")
    assert "is not new" not in capsys.readouterr().err


def test_return():
    log = log_of(
        ("a", -14 - TICK, "go", "launch"), ("a", 0, "go", "launch"),
        ("b", -14, "go", "launch"), ("b", 1, "go", "launch"),  # not yet lapsed
        ("c", -180, "go", "launch"), ("c", 7, "go", "launch"),
        ("d", -180 - TICK, "go", "launch"), ("d", 1, "go", "launch"),  # forgotten
        ("e", -20, "go", "launch"), ("e", -1, "chess", "launch"), ("e", 1, "chess", "launch"),
        ("f", -20, "go", "launch"), ("f", 1, "go", "uninstall"),  # which is no return
    )  # fmt: skip
    assert labels(log, "return:go") == {"a": 1, "c": 0, "e": 0, "f": 0}
    assert labels(log, "return:go", lapse="1d", memory="19d") == {"a": 1, "b": 1}


def test_churn():
    log = log_of(
        ("a", -30, None, "open"), ("a", 0, None, "open"),
        ("b", -30 - TICK, None, "open"),  # gone already
        ("c", -TICK, "go", "launch"), ("c", 7, "go", "launch"),
        ("d", -1, "go", "launch"), ("d", 7 - TICK, None, "open"),
        ("e", -1, "go", "launch"), ("e", 1, "go", "snapshot"),
    )  # fmt: skip
    assert labels(log, "churn") == {"a": 0, "c": 1, "d": 0, "e": 1}
    assert labels(log, "churn", horizon="8d") == {"a": 0, "c": 0, "d": 0, "e": 1}


def test_convert():
    log = log_of(
        ("a", 0, "go", "click"), ("a", 0, "go", "install"), ("a", 1, "chess", "click"),
        ("b", 1, "go", "click"), ("b", 2, "go", "click"), ("b", 7, "go", "install"),
        ("c", -TICK, "go", "click"), ("c", 1, "go", "install"),  # clicked before the window
        ("d", -9, "go", "install"), ("d", 1, "go", "click"),  # has it already
        ("e", 1, "go", "install"), ("e", 2, "go", "click"),
        ("f", 6, "go", "click"), ("f", 7 - TICK, "go", "install"), ("f", 1, None, "click"),
    )  # fmt: skip
    expected = {("a", "chess"): 0, ("a", "go"): 1, ("b", "go"): 0, ("f", "go"): 1}
    assert labels(log, "convert:click>install") == expected


@pytest.mark.parametrize(
    ("values", "classes", "codes"),
    [
        (["f", "m", "m"], ["m", "f"], [1, 0, 0]),  # the rarer is the positive
        (["yes", "no", "yes"], ["no", "yes"], [1, 0, 1]),
        ([True, False, True], ["0", "1"], [1, 0, 1]),
        (["b", "c", "a"], ["a", "b", "c"], [1, 2, 0]),
        ([3, 1, 2], ["1", "2", "3"], [2, 0, 1]),
        ([0.5, 7, 2], [], [0.5, 7, 2]),
    ],
)
def test_attributes_and_labels(log, values, classes, codes, tmp_path):
    table = pd.DataFrame({"user": range(18), "label": values * 6, "other": 5})
    table.to_csv(tmp_path / "labels.csv", index=False)
    for spec in ("attribute:label", f"labels:{tmp_path / 'labels.csv'}", table):
        with open_context(log, [spec], True, at="end", profile=table) as context:
            task = make_task(spec, context)
            assert (task.classes, task.rows.labels.tolist()) == (classes, codes * 6)
            features = FeatureBuilder(context, {}).table(task, task.rows, ["profile"])
            seen = {name.topic.title for name in features.names(["profile"])}
            assert "other" in seen and ("label" in seen) == (task.name != "attribute:label")
            assert features.matrix(["profile"])[:, -1].tolist() == [5] * 18


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("adopt:Go", {}, "no item 'Go'. The nearest are 'go'"),
        ("adopt:go", {"actions": ["lunch"]}, "no action 'lunch'. The nearest are 'launch'"),
        ("adopt:chess", {}, "only one class to train on .*: 1 'no', 0 'yes'"),
        ("churn", {"at": "2023-08-15"}, "last usable cutoff is --at 2023-08-13"),
        ("churn", {"at": "2022-06-17", "horizon": "7d"}, "log starts at 2022-06-15"),
        ("churn", {"horizon": "7"}, "Write it like 7d"),
        ("convert:click", {}, "no task 'convert:click'.*quotes"),
        ("attribute:age", {}, "--profile"),
        ("attribute:age", {"profile": pd.DataFrame({"user": ["a"], "sex": 1})}, "are 'sex'"),
        ("churn", {"profile": pd.DataFrame({"user": ["a", "a"]})}, "several rows for the user 'a'"),
        ("churn", {"profile": pd.DataFrame({"user": [1]})}, "None of the profile's users"),
    ],
)
def test_a_task_that_cannot_be_built_is_explained(task, options, message):
    with (
        pytest.raises(HabitusError, match=message),
        open_context(ADOPTION, [task], True, **{"at": AT} | options) as context,
    ):
        split_task(make_task(task, context), 1, 1000, reserved_only=False)


def test_comeback():
    log = log_of(
        ("a", -14 - TICK, None, "open"), ("a", 0, None, "open"),
        ("b", -14, None, "open"), ("b", 1, None, "open"),  # not yet lapsed
        ("c", -300, None, "open"), ("c", -1, None, "email_sent"), ("c", 7, None, "open"),
        ("d", -20, None, "open"), ("d", 1, None, "email_sent"),
        ("e", 1, None, "open"),  # new, and so not back
    )  # fmt: skip
    assert labels(log, "comeback") == {"early": 0, "a": 1, "c": 0, "d": 0}


def test_use():
    expected = {"early": 0, "a": 1, "b": 1, "c": 0, "d": 1, "e": 1, "f": 1}
    assert labels(ADOPTION, "use:go") == expected


def test_events_and_spend():
    log = log_of(
        ("a", -1, None, "buy"), ("a", 0, None, "buy"), ("a", 1, None, "open"),
        ("a", 2, None, "email_sent"), ("a", 7, None, "buy"),
        ("b", -1, None, "buy"), ("b", 1, None, "refund"),
    )  # fmt: skip
    assert labels(log, "events") == {"early": 0, "a": 2, "b": 1}
    with pytest.raises(HabitusError, match="no value column"):
        labels(log, "spend")
    log["value"] = log.action.map({"buy": 2.5, "refund": -4, "email_sent": 100})
    assert labels(log, "spend") == {"early": 0, "a": 2.5, "b": -4}

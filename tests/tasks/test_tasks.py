"""Each task's rows, on logs small enough to write the right answer out."""

import numpy as np
import pandas as pd
import pytest

from habitus import HabitusError
from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.prediction.counts import CountFeatures
from habitus.tasks import make_task, open_context
from habitus.tasks.splits import split_task
from habitus.tasks.windows import Windows

AT = pd.Timestamp("2023-07-20")
TICK = 1 / DAY  # a microsecond, in days


def log_of(*rows):
    """From (user, days after the cutoff, item, action). Two more events make the log long."""
    rows = [("early", -400, None, "open"), ("late", 30, None, "open"), *rows]
    log = pd.DataFrame(rows, columns=["user", "time", "item", "action"])
    return log.assign(time=AT + pd.to_timedelta((log.time * DAY).round().astype(int), "us"))


def labels(log, task, **options):
    with open_context(log, [task], True, at=AT, **options) as context:
        rows = make_task(task, context).label_table(context.cutoff)
        users = context.users.ids(rows.users).to_pylist()
        if task.startswith("convert"):
            users = zip(
                users, context.store.names("item").take(rows.items - 1).to_pylist(), strict=True
            )
        return dict(zip(users, rows.labels.tolist(), strict=True))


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
            assert (
                context.profile.features(task.rows.users, task.rows.cutoffs, "label").tolist()
                == [[5]] * 18
            )


def test_heads_train_on_closed_windows_with_two_negatives_for_each_positive():
    users = [f"u{n}" for n in range(100)]
    log = log_of(
        *((user, -20, "chess", "launch") for user in users),
        *((user, -3, "go", "launch") for user in users[:4]),
        *((user, 3, "go", "launch") for user in users[4:7]),
    )
    with open_context(log, ["adopt:go"], True, at=AT, horizon="7d") as context:
        plan = split_task(make_task("adopt:go", context), 2, 1000, reserved_only=False)
    for train, test, negative_rate in plan.splits:
        assert set(plan.rows.cutoffs[train]) == {context.cutoff - 7 * DAY}
        assert sorted(plan.rows.labels[train]) == [0] * 8 + [1] * 4
        assert (len(test), plan.rows.labels[test].sum(), negative_rate) == (97, 3, 8 / 97)
    assert set(plan.splits[0].train) != set(plan.splits[1].train)


def test_labels_with_cutoffs_are_split_by_time_and_others_by_user(log):
    days = np.tile([2, 9, 10, 16], 30)
    table = pd.DataFrame({"user": np.arange(120) // 2, "label": np.arange(120) // 4 % 2})
    table["at"] = pd.Timestamp("2023-07-01") + pd.to_timedelta(days, "D")
    with open_context(log, [table], True, at="end", horizon="7d") as context:
        plan = split_task(make_task(table, context), 1, 1000, reserved_only=False)
        day = (plan.rows.cutoffs - context.store.first_time) // DAY
        assert [set(day[part]) for part in plan.splits[0][:2]] == [{2, 9}, {16}]

        plan = split_task(
            make_task(table[["user", "label"]], context), 5, 1000, reserved_only=False
        )
        tested = [set(plan.rows.users[split.test]) for split in plan.splits]
        assert sorted(user for users in tested for user in users) == list(range(60))
        assert not any(
            t & set(plan.rows.users[s.train]) for t, s in zip(tested, plan.splits, strict=True)
        )


def test_windows_are_the_papers_or_shrink_with_the_log():
    assert list(Windows.for_span(84 * DAY).summary().values()) == ["7d", "14d", "30d", "180d"]
    assert list(Windows.for_span(9 * DAY).summary().values()) == ["18h", "2d", "3d", "19d"]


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


def test_counts_agree_with_pandas(log, store):
    cutoff, horizon = AT.value // 1000, 4
    counts = CountFeatures(store, cutoff, horizon * DAY)
    history = HistoryWindow.before(store, cutoff)
    log = log[log.time < AT].assign(age=(AT - log.time) / pd.Timedelta(days=1))
    found = counts.of_users(history)[history.lengths > 0]
    week = log[log.age <= horizon].groupby("user")
    users, clicks = log.groupby("user"), log[log.action == "click"]
    days = users.age.apply(lambda ages: pd.Series(np.unique(ages // 1)).diff().max())
    expected = [
        users.size(), users.item.nunique(), users.value.mean(), users.age.min(), users.age.max(),
        users.age.std(ddof=0), days.fillna(0), week.value.mean(),
        clicks[clicks.source == "shop"].groupby("user").age.min(),
        *(x.reindex(users.size().index, fill_value=0) for x in (
            week.size(), week.item.nunique(), week.time.nunique(), week.value.sum(),
            log[log.item == "1"].groupby("user").size(),
        )),
    ]  # fmt: skip
    for series in expected:
        column = series.reindex(users.size().index).to_numpy()[:, None]
        assert np.isclose(found, column, atol=1e-3, equal_nan=True).all(axis=0).any()

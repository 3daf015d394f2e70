"""Which rows train a head, and which test it."""

import numpy as np
import pandas as pd
from tiny_logs import AT, log_of

from habitus.instants import DAY
from habitus.tasks import make_task, open_context
from habitus.tasks.splits import split_task, tuning_rows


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


def test_fine_tuning_sees_only_labels_that_were_settled_by_the_cutoff(log):
    table = pd.DataFrame({"user": np.arange(120) // 4, "label": np.arange(120) // 4 % 2})
    table["at"] = AT + pd.to_timedelta(np.tile([-9, -7, -6, 0], 30), "D")
    with open_context(log, [table], True, at=AT, horizon="7d") as context:
        rows, settled_by, is_by_user = tuning_rows(make_task(table, context), seed=0)
    assert set((rows.cutoffs - context.cutoff) // DAY) == {-9, -7}
    assert (settled_by, is_by_user) == (context.cutoff, False)

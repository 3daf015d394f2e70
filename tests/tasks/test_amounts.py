"""The tasks about amounts and rhythm, from end to end."""

import numpy as np
import pandas as pd
import pytest
from tiny_logs import AT

import habitus
from habitus.tasks import open_context


def test_evaluate_runs_on_each_and_its_simple_rule_knows_the_user():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(1500), rng.lognormal(2.2, 1.2, 1500).clip(1, 150).astype(int))
    log = pd.DataFrame({
        "user": users,
        "time": AT + pd.to_timedelta(rng.uniform(-70, 8, len(users)), "D"),
        "item": np.where(users % 2, "go", "chess"),
        "value": rng.uniform(1, 2, len(users)) * (1 + users % 3),
    })  # fmt: skip
    tasks = ["comeback", "use:go", "events", "spend", "sql:count(*) >= 3", "sql:avg(value)"]
    evaluation = habitus.evaluate(
        log, tasks=tasks, at=AT, horizon="7d", lapse="7d", where="value > 1.1",
        among="count(*) >= 2", seeds=1, head="logistic",
    )  # fmt: skip
    rules = {row["task"]: row for row in evaluation.metrics if row["features"] == "rule"}
    assert list(rules) == tasks
    for task, row in rules.items():
        assert row["auc"] > 0.6 if row["auc"] else row["r2"] > 0.3, task


@pytest.mark.parametrize(
    ("task", "horizon"),
    [("adopt:plan", "7d")]
    + [(task, "45d") for task in ("comeback", "events", "spend", "use:plan", "sql:count(*)")],
)
def test_the_default_horizon_outlasts_a_monthly_payment(task, horizon, capsys):
    users, months = np.divmod(np.arange(30 * 12), 12)
    log = pd.DataFrame({"user": users, "time": AT + pd.to_timedelta(30 * months + users, "D")})
    with open_context(log, [task], False) as context:
        assert context.windows.summary()["horizon"] == horizon
    assert f"horizon {horizon}" in capsys.readouterr().err

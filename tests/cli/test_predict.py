"""What `predict` prints."""

import pyarrow.parquet as pq
from logs import shop_log
from typer.testing import CliRunner

from habitus.cli.commands import app


def test_it_prints_each_question_its_total_and_the_head_of_its_list(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop_log(120).assign(user=lambda x: x.user + 10_000).to_csv("log.csv", index=False)
    tasks = ["--task", "events", "--task", "sql:count(*)\n> 2"]
    result = CliRunner().invoke(
        app, ["predict", "log.csv", *tasks, "--reasons", "1", "-o", "s.parquet"]
    )
    events, often, last = (part.splitlines() for part in result.stdout.split("\n\n"))
    scores = pq.read_table("s.parquet").to_pandas()
    total, count = scores.groupby("task").score.sum()
    assert events[0] == "events: How many events does each user have in the next 7d?"
    assert events[1].startswith(f"120 users are eligible. Their expected total is {total:.0f}, or")
    first = scores.iloc[0]
    assert events[3].split(None, 2) == [str(first.user), f"{first.score:.3f}", first.reason_1]
    assert often[1].endswith(f"expected for about {count:.0f}, or {count / 120:.1%}.")
    assert len(events) == len(often) == 8 and last == ["Scores: s.parquet"]

"""Comparing methods."""

from games import SMALL, WINDOW

import habitus


def test_compare_trains_until_the_heads_cutoff_and_reuses_runs(game_store, games, tmp_path):
    methods = ["cm-ptm length=16", "cm-ptm length=16 cascade=false"]
    options = WINDOW | {"config": SMALL, "seeds": 1, "head": "logistic", "output": tmp_path}
    compared = habitus.compare(game_store, methods, "churn", profile=games[1], **options)
    assert [row[0] for row in compared.table()] == [
        "Method",
        "None",
        "hand-made counts",
        *methods,
        "simple rule",
    ]
    assert compared.table()[0][1:] == ["churn AUC", "churn R@5%"]
    assert {m["until"] for m in compared.results["models"].values()} == {"2023-03-21T00:00:00Z"}

    def made():
        return {file: file.stat().st_mtime_ns for file in tmp_path.glob("models/*/model.json")}

    before = made()
    habitus.compare(games[0], methods[1:], "churn", **options)
    assert made() == before and len(before) == 2
    habitus.compare(games[0][1:], methods[1:], "churn", **options)
    assert len(made()) == 3

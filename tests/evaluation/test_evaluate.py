"""An evaluation is repeatable, finds only what is there, and is blind to the future."""

import numpy as np
import pandas as pd
import pytest
from games import AT, UNTIL, WINDOW, auc_of

import habitus
from habitus import HabitusError
from habitus.prediction.features import builder


def test_it_is_repeatable_and_blind_to_what_follows_the_cutoff(games, game_model, monkeypatch):
    log, options = games[0], WINDOW | {"seeds": 1, "most_users": 600}
    tasks = [f"return:{log.item[log.time < UNTIL].mode()[0]}", "convert:click>install"]
    one = habitus.evaluate(log, game_model, tasks, **options)
    monkeypatch.setattr(builder, "ROWS_AT_ONCE", 37)  # which must not matter
    again = habitus.evaluate(log, game_model, tasks, **options)
    assert one.predictions.equals(again.predictions) and one.html == again.html

    later = log[log.time >= AT].assign(category="a new")
    unknown = later.assign(user="0" + later.user, item="a new", source="a new", action="a new")
    changed = pd.concat([log[log.time < AT], later, later, unknown])
    assert habitus.evaluate(changed, game_model, tasks, **options).predictions.equals(
        one.predictions
    )


def test_random_labels_score_a_half_and_planted_ones_show_a_gain(game_store, games, tmp_path):
    rng, users = np.random.default_rng(0), games[1].user
    labels = pd.DataFrame({"user": users, "label": rng.integers(2, size=len(users))})
    noise = pd.DataFrame({"user": users, "embedding": list(rng.normal(size=(len(users), 4)))})
    telling = pd.DataFrame({"user": users, "e0": labels.label + rng.normal(size=len(users))})
    telling.to_csv(tmp_path / "telling.csv", index=False)
    evaluation = habitus.evaluate(
        game_store,
        tasks=[labels],
        embeddings=[noise, tmp_path / "telling.csv"],
        head="logistic",
        at="end",
    )
    for name in ("counts", "vectors:embeddings"):
        assert auc_of(evaluation, name)["low"] < 0.5 < auc_of(evaluation, name)["high"]
    verdicts = [verdict["verdict"] for verdict in evaluation.results["tasks"][0]["verdicts"]]
    assert verdicts == ["no measurable gain", "gain"]


def test_what_has_seen_the_test_window_is_refused(game_store, game_model, tmp_path):
    early = {"at": UNTIL - pd.Timedelta(days=1), "horizon": "7d"}
    with pytest.raises(HabitusError, match=r"--until 2023-03-13.*--until 2023-03-20"):
        habitus.evaluate(game_store, game_model, "churn", **early)
    with pytest.raises(HabitusError, match="--until 2023-03-20"):
        habitus.audience(game_model, game_store, "churn", **early)
    habitus.embed(game_model, game_store, tmp_path / "users.parquet")
    with pytest.raises(HabitusError, match="Embed with --at 2023-03-21"):
        habitus.evaluate(game_store, tasks="churn", embeddings=tmp_path / "users.parquet", **WINDOW)
    habitus.embed(
        game_model, game_store, tmp_path / "users.parquet", at="2023-03-01", allow_later_model=True
    )
    with pytest.raises(HabitusError, match=r"model behind users.*--until 2023-03-13"):
        habitus.evaluate(game_store, tasks="churn", embeddings=tmp_path / "users.parquet", **early)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(HabitusError, match="will not be replaced"):
        habitus.evaluate(game_store, game_model, "churn", output=tmp_path)

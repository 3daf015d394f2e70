"""Ranking an audience for a new item, and with no forecast."""

import pandas as pd
import pytest
from games import AT, SMALL, UNTIL, WINDOW
from sklearn.metrics import roc_auc_score

import habitus
from habitus import HabitusError
from habitus.prediction.audiences import rank_audience


def test_an_unseen_item_is_ranked_by_its_category_or_its_first_users(games, game_model):
    log = games[0][games[0].time < AT]
    genre = log.category.mode()[0]
    share = (log.category == genre).groupby(log.user).mean()
    fans = share[share > 0.3].index

    def finds_fans(log, **options):
        ranked = habitus.audience(
            game_model, log, "adopt-new:sequel", **WINDOW, **options
        ).to_pandas()
        return roc_auc_score(ranked.user.isin(fans), ranked.score)

    def with_first_users(users):
        early = pd.DataFrame(
            {"user": users[:15], "time": AT - pd.Timedelta(hours=1), "item": "sequel"}
        )
        return pd.concat([log, early.assign(source="gameapps", action="launch")])

    other = log.category.value_counts().index[3]
    assert finds_fans(log, category=genre) > finds_fans(log, category=other) + 0.05
    assert finds_fans(with_first_users(fans)) > finds_fans(
        with_first_users(share.index[share == 0])
    )
    with pytest.raises(HabitusError, match=r"no item 'sequel'.*--category"):
        finds_fans(log)


def test_without_a_forecast_the_head_works_alone(game_store):
    game_model = habitus.pretrain(game_store, "cm-ptm", until=UNTIL, length=16, **SMALL)
    ranked = rank_audience(game_model, game_store, "churn", **WINDOW)
    assert ranked.summary["scored_by"] == "head" and ranked.summary["calibrated"]
    assert ranked.table["score"][0].as_py() > 0.5 > 0.1 > ranked.table["score"][-1].as_py()
    with pytest.raises(HabitusError, match="not for convert"):
        habitus.audience(game_model, game_store, "convert:click>install")

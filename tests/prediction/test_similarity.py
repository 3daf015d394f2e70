"""Finding look-alikes."""

import pandas as pd
import pytest
from logs import matrix

import habitus
from habitus import HabitusError


def test_similar_finds_a_users_twin(games, game_model):
    log = games[0]
    seeds = log.user.value_counts().index[:2].tolist()
    twins = log[log.user.isin(seeds)][3:]
    vectors = game_model.embed(pd.concat([log, twins.assign(user="twin " + twins.user)]))
    found = habitus.similar(vectors, seeds[0], top=3)
    assert found["user"][0].as_py() == f"twin {seeds[0]}" and len(found) == 3
    assert found["score"][0].as_py() > 0.95 > found["score"][1].as_py()
    both = habitus.similar(vectors, seeds, top=10**6)["user"].to_pylist()
    assert (
        set(both[:2]) == {f"twin {seed}" for seed in seeds}
        and len(both) == len(matrix(vectors)) - 2
    )
    with pytest.raises(HabitusError, match="no vector, such as 'nobody'"):
        habitus.similar(vectors, ["nobody"])

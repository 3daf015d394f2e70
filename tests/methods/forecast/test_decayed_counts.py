"""The counted dimensions, against pandas."""

import numpy as np
import pandas as pd
import pytest
from logs import CUTOFF, matrix

import habitus
from habitus.methods.forecast.decayed_counts import SCALES


def test_the_counted_dimensions_are_what_their_names_say(model, log):
    names = model.dimensions().to_pandas()
    vectors = pd.DataFrame(matrix(model.embed(log, at=CUTOFF)), columns=names.name)
    assert len(names) == model.method.width <= 256 and 0 < names.learned.mean() < 1

    span, unit = model.config.span_days, model.config.value_unit
    history = log[log.time < CUTOFF].sort_values("time")
    age = (CUTOFF - history.time) / pd.Timedelta(days=1)
    fading, shortest = np.exp(-age / (span * SCALES[3])), span * SCALES[0]
    over = names.name[1].removeprefix("events, ")
    is_first = ~history.duplicated(["user", "item"]) & history.item.notna()

    def total(x):
        return pd.Series(x, history.index).groupby(history.user).sum()

    gap = -age.groupby(history.user).diff()  # missing for a user's first event
    days = total((gap / min(1, span / 64)).clip(upper=1).fillna(1))
    is_shop = history.source == "shop"

    expected = {
        "active days, in all": days,
        "active periods, in all": total((gap / (span / 32)).clip(upper=1).fillna(1)),
        "mean age of events": age.groupby(history.user).mean() / shortest,
        "mean gap": total(gap) / (days - 1).clip(lower=1) / shortest,
        "days since the last shop:click event": (
            age.where(is_shop, 2 * span).groupby(history.user).min() / shortest
        ),
        "events, in all": total(1),
        f"events, {over}": total(fading),
        f"value, {over}": total(fading * history.value / unit),
        "new items, in all": total(is_first),
        "distinct times, in all": history.groupby("user").time.nunique(),
        f"shop:click events, {over}": total(fading * (history.source == "shop")),
        "days since the last event": age.groupby(history.user).min() / shortest,
        "days since the first event": age.groupby(history.user).max() / shortest,
        "spread of ages": age.groupby(history.user).std(ddof=0) / shortest,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(vectors[name], np.log1p(values), atol=1e-4, err_msg=name)
    angle = 2 * np.pi * history.time.dt.hour / 24
    is_distinct = gap != 0
    np.testing.assert_allclose(
        vectors["time of day (cos)"],
        total(np.cos(angle) * is_distinct) / (total(is_distinct) + 1),
        atol=1e-4,
    )
    for index, row in names[names.part == "repeat forecasts"].iterrows():
        assert (
            (vectors.iloc[:, index] > 0) == (total(history.item == row["name"]) > 0).values
        ).all()


def test_a_stray_date_does_not_stretch_the_time_scales(log):
    many = pd.concat([log] * 3)
    strays = log.head(2).assign(time=pd.to_datetime(["1970-01-01", "2099-01-01"]))
    spans = [
        habitus.pretrain(x, epochs=1, cuts=1).config.span_days
        for x in (many, pd.concat([many, strays]))
    ]
    assert spans[0] == pytest.approx(spans[1], rel=0.05)

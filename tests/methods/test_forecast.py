"""The forecast method's parts, against naive versions."""

import numpy as np
import pandas as pd
import pytest
import torch
from logs import CUTOFF, QUICK, START, matrix, open_history
from scipy import sparse
from sklearn.metrics import log_loss, roc_auc_score

import habitus
from habitus.instants import DAY
from habitus.methods.forecast.decayed_counts import SCALES
from habitus.methods.forecast.sampler import CutoffSampler
from habitus.methods.forecast.scorer import ItemLogits, ranking_loss
from habitus.methods.forecast.topics import Topics
from habitus.methods.forecast.view import FullHistoryView


@pytest.fixture(scope="module")
def model(store):
    return habitus.pretrain(store, until=CUTOFF, **QUICK)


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

    expected = {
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
    for place, row in names[names.part == "repeat forecasts"].iterrows():
        assert (
            (vectors.iloc[:, place] > 0) == (total(history.item == row["name"]) > 0).values
        ).all()


def test_pairs_and_first_uses_hold_when_a_history_is_cut_short(store):
    history, _, event_index = open_history(store)
    whole, short = (FullHistoryView(length, 1).inputs(event_index, history) for length in (1000, 5))
    assert torch.equal(short.numeric["first"], whole.numeric["first"][whole.positions <= 5])
    for batch in (whole, short):
        events = pd.DataFrame({"owner": batch.segment_ids, **batch.codes})
        assert (events.groupby("pair")[["owner", "item"]].nunique() == 1).all(axis=None)
        assert (events.groupby(["owner", "item"]).pair.nunique() == 1).all()


def test_the_chance_of_being_drawn_ignores_the_future(tmp_path):
    """Twins, of whom one goes on for much longer."""
    days = [range(0, 20, 2), range(0, 100, 2)]
    rows = [(user, START + pd.Timedelta(days=day)) for user in range(400) for day in days[user % 2]]
    store = habitus.ingest(pd.DataFrame(rows, columns=["user", "time"]), tmp_path)
    history, _, event_index = open_history(store, START + pd.Timedelta(days=200))
    moments, rng = CutoffSampler(history, event_index, 25, min_days=5), np.random.default_rng(0)
    draws = moments.epoch(np.arange(400), 50, rng)
    day = np.array([(draw.cut - store.first_time) / DAY for draw in draws])
    goes_on = np.array([(draw.users % 2).mean() for draw in draws])
    assert len(draws) == 200 and day.min() > 0 and day.max() <= 93.001
    assert goes_on[day < 20].mean() == pytest.approx(0.5, abs=0.03)
    assert goes_on[day > 70].mean() > 0.8

    batch = moments.batch(draws[0], FullHistoryView(100, 10), rng)
    assert batch.ages.min() > 0 >= batch.future.ages.max() and batch.future.ages.min() > -10
    assert batch.metadata["days_observed"][0] == pytest.approx(98 - day[0], abs=1e-3)


def test_the_ranking_loss_is_cross_entropy_at_each_groups_best_constant():
    torch.manual_seed(0)
    logits, is_repeat = torch.randn(200, 3), torch.rand(200, 3) < 0.4
    uses = torch.rand(200, 3) < (logits + torch.tensor([-2, 0, 1]) + is_repeat).sigmoid()
    expected = 0
    for group in (~is_repeat, is_repeat):
        total = rarer = 0
        for z, y, inside in zip(logits.T, uses.T, group.T, strict=True):
            shifted = (z[inside] + constant for constant in np.arange(-3, 3, 0.1))
            total += min(log_loss(y[inside], s.sigmoid(), normalize=False) for s in shifted)
            rarer += int(min(y[inside].sum(), (~y[inside]).sum()))
        expected += total / (rarer + 1) / 2
    for shift in (0, torch.tensor([3, -2, 0]) * is_repeat):
        assert ranking_loss(ItemLogits(logits + shift, is_repeat), uses).item() == pytest.approx(
            expected, rel=1e-3
        )


def test_each_planted_group_of_items_gets_a_topic_of_its_own():
    rng = np.random.default_rng(0)
    group = np.arange(41) % 4
    likes = rng.random((600, 4)) < 0.35
    counts = (likes[:, group] & (rng.random((600, 41)) < 0.6) & (np.arange(41) > 0)).astype(
        np.float32
    )
    topics = Topics(40, 4)
    topics.fit(sparse.csr_array(counts), np.ones(600))
    strongest = topics.loadings[1:].argmax(1).numpy()
    assert len(set(zip(group[1:], strongest, strict=True))) == len(set(strongest)) == 4

    segment_ids, names = map(torch.tensor, counts.nonzero())
    found, lengths = topics(segment_ids, 600, names, torch.ones(len(names)))
    weights = torch.from_numpy(counts).log1p() * topics.idf
    torch.testing.assert_close(found, weights @ topics.loadings)
    # An item's users give back its loadings.
    shares = weights / (lengths + 1e-3)
    torch.testing.assert_close(
        shares.T @ (found / (lengths + 1e-3)) @ topics.unmixing, topics.loadings, atol=0.01, rtol=0
    )


def test_it_forecasts_who_is_due():
    """Each user comes every 20 days, so the longest quiet are the next back: recency misleads."""
    rng = np.random.default_rng(0)
    phase = rng.uniform(0, 20, 600)
    days = phase[:, None] + 20 * np.arange(16)
    log = pd.DataFrame(
        {"user": np.arange(600).repeat(16), "time": START + pd.to_timedelta(days.ravel(), "D")}
    )
    model = habitus.pretrain(log, epochs=2, hidden=64)
    column = model.dimensions().to_pandas().query("name.str.startswith('any event')").place.iloc[0]
    forecast = matrix(model.embed(log, at=START + pd.Timedelta(days=320)))[:, column]
    assert roc_auc_score(phase < 10, forecast) > 0.95
    assert (1 / (1 + np.exp(-forecast))).mean() == pytest.approx(0.5, abs=0.15)


def test_a_stray_date_does_not_stretch_the_time_scales(log):
    many = pd.concat([log] * 3)
    strays = log.head(2).assign(time=pd.to_datetime(["1970-01-01", "2099-01-01"]))
    spans = [
        habitus.pretrain(x, epochs=1, cuts=1).config.span_days
        for x in (many, pd.concat([many, strays]))
    ]
    assert spans[0] == pytest.approx(spans[1], rel=0.05)

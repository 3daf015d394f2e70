"""What every method must do."""

import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from logs import CUTOFF, QUICK, START, matrix
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import habitus

# Small networks, which take the same paths through the code as the default ones.
SMALL = {"dim": 16, "layers": 1, "blocks": 2, "hidden": 32, "field_dim": 8}
OWN = ("forecast", "cm-ptm", "mafn")  # tested at their default sizes
# How long each takes to find the planted signal, where that differs from LONGER.
LONGER = {"epochs": 4, "cuts": 3, "batch_size": 64, "learning_rate": 5e-3}
BRISK = {"batch_size": 128, "learning_rate": 0.01}
SCHEDULES = {
    **dict.fromkeys(["lstm", "ccl"], BRISK),
    **dict.fromkeys(["bert4rec", "idicl"], BRISK | {"epochs": 3}),
    **dict.fromkeys(["aetn", "mfn", "ptum"], BRISK | {"epochs": 2}),
    "adaptssr": BRISK | {"epochs": 2, "cuts": 6},
    "autoencoder": {"table_rate": 4},
    "peterrec": {"epochs": 6, "blocks": 1},
    # On histories of mixed lengths, it settles for telling the lengths apart.
    "clue": {"epochs": 12, "cuts": "last", "batch_size": 128, "table_rate": 10, "dropout": 0},
    "coles": {"cuts": 1, "shortest": 3, "longest": 6, "learning_rate": 0.01},
    "mbssl": BRISK | {"epochs": 3, "dim": 4},  # a wider one has it untrained, from its graph
}


@pytest.fixture(scope="module", params=habitus.list_methods(), ids=lambda method: method["name"])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def train(method):
    known = () if method["name"] in OWN else method["settings"]
    usual = QUICK | {name: size for name, size in SMALL.items() if name in known}
    return lambda log, **settings: habitus.pretrain(log, method["name"], **usual | settings)


@pytest.fixture(scope="module")
def model(train, store):
    return train(store, until=CUTOFF)


@pytest.fixture(scope="module")
def vectors(model, store):
    return model.embed(store, at=CUTOFF)


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """Ingests a test's form of the log once, for all the methods."""
    stores = {}

    def stored(name, log):
        if name not in stores:
            stores[name] = habitus.ingest(log, tmp_path_factory.mktemp("store"))
        return stores[name]

    return stored


def assert_same_model(one, other):
    assert one.vocabulary.table.equals(other.vocabulary.table)
    torch.testing.assert_close(one.method.state_dict(), other.method.state_dict(), rtol=0, atol=0)


def assert_close(one, other):
    np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-5)


def events(*rows):
    frame = pd.DataFrame(rows, columns=["user", "time", "item"])
    return frame.assign(source="games", action="launch")


def test_one_row_for_each_user_with_an_earlier_event(model, log, store):
    early = START + pd.Timedelta(days=1)
    vectors = model.embed(store, at=early, allow_later_model=True)
    assert vectors["user"].to_pylist() == sorted(set(log.user[log.time < early]))
    assert 0 < len(vectors) < log.user.nunique()
    assert vectors.schema.field("embedding").type == pa.list_(pa.float32(), model.method.width)


def test_a_few_users_get_the_vectors_that_they_get_among_all(model, log, store, vectors, stored):
    few = vectors["user"].to_pylist()[5:8]
    assert_close(
        matrix(model.embed(stored("few", log[log.user.isin(few)]), at=CUTOFF)), matrix(vectors)[5:8]
    )
    assert_close(matrix(model.embed(store, at=CUTOFF, users=few[::-1])), matrix(vectors)[7:4:-1])


def test_a_short_user_is_the_same_alone_and_among_long_ones(model, log, stored):
    short = events((1000, START, "1"))
    together = model.embed(stored("long", pd.concat([log] * 12 + [short])), at=CUTOFF)
    assert_close(matrix(together)[-1:], matrix(model.embed(stored("alone", short), at=CUTOFF)))


def test_row_order_changes_neither_model_nor_vectors(train, model, log, vectors, stored):
    assert log.duplicated(["user", "time"]).mean() > 0.2
    shuffled = stored("shuffled", log.sample(frac=1, random_state=1))
    assert_same_model(train(shuffled, until=CUTOFF), model)
    assert model.embed(shuffled, at=CUTOFF).equals(vectors)


def test_overlapping_files_are_one_log(train, model, log, vectors, tmp_path, stored):
    log[::2].to_csv(tmp_path / "a.csv", index=False)
    log[1::2].to_parquet(tmp_path / "b.parquet")
    both = stored("overlapping", tmp_path)
    assert_same_model(train(both, until=CUTOFF), model)
    assert model.embed(both, at=CUTOFF).equals(vectors)


def test_events_from_the_cutoff_on_change_nothing(train, model, log, vectors, stored):
    later = log.head(200).assign(time=CUTOFF, item="0 new", category="a new", action="a new")
    strangers = later.assign(user=-later.user - 1, source="a new source")
    more = pd.concat([log, later, strangers])
    for changed in (stored("earlier", log[log.time < CUTOFF]), stored("more", more)):
        assert_same_model(train(changed, until=CUTOFF), model)
        assert model.embed(changed, at=CUTOFF).equals(vectors)


def test_a_cutoff_for_each_row(model, log, store, stored):
    user = log.user.mode()[0]
    times = [CUTOFF, START + pd.Timedelta(days=9), START]
    by_row = model.embed(
        store, users=pd.DataFrame({"user": user, "at": times}), allow_later_model=True
    )
    assert by_row["at"].to_pylist() == [at.tz_localize("UTC") for at in times]
    for row, at in enumerate(times[:2]):
        earlier = stored(at, log[log.time < at])
        assert_close(
            matrix(by_row)[row], matrix(model.embed(earlier, at, [user], allow_later_model=True))[0]
        )
    assert_close(matrix(by_row)[2], matrix(model.embed(store, users=[-1]))[0])


def test_seconds_apart_are_ordered_by_time(model, stored):
    first, second = (1, 1_700_000_001, "2"), (1, 1_700_000_002, "1")
    in_order = matrix(model.embed(stored("in order", events(first, second))))
    reverse = stored("reverse", events(second, first))
    np.testing.assert_array_equal(matrix(model.embed(reverse)), in_order)
    swapped = stored("swapped", events((1, 1_700_000_001, "1"), (1, 1_700_000_002, "2")))
    assert not np.array_equal(matrix(model.embed(swapped)), in_order)


@pytest.fixture
def far_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/Los_Angeles")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("far_from_utc")
def test_spellings_of_an_instant_agree(model, log, vectors, stored):
    seconds = (log.time - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
    shanghai = log.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Shanghai")
    spellings = [
        (log.time.dt.strftime("%Y-%m-%dT%H:%M:%SZ"), "2023-07-21T00:00:00Z"),
        (shanghai.map(pd.Timestamp.isoformat), "2023-07-21T08:00:00+08:00"),
        (log.time.astype(str), "2023-07-21"),
        (shanghai, CUTOFF),
        *((seconds * unit, 1_689_897_600 * unit) for unit in (1, 10**3, 10**6, 10**9)),
    ]
    for number, (times, at) in enumerate(spellings):
        spelt = stored(("spelling", number), log.assign(time=times))
        assert model.embed(spelt, at=at).equals(vectors)


def test_an_item_is_the_same_as_integer_float_or_text(train, model, log, vectors, tmp_path, stored):
    integers = stored("integers", log.astype({"item": "Int64"}))
    assert_same_model(train(integers, until=CUTOFF), model)
    floats = log.astype({"item": float})
    floats.to_csv(tmp_path / "floats.csv", index=False)
    forms = floats, pl.from_pandas(floats, nan_to_null=False), tmp_path / "floats.csv"
    for number, form in enumerate(forms):
        assert model.embed(stored(("floats", number), form), at=CUTOFF).equals(vectors)


@pytest.mark.parametrize(
    "ids", [["007", "7", "用户", "NA", "#1", "o'k"], [2**63 - 1, 2**63 - 2, 9 * 10**18, 1, 2, -3]]
)
def test_ids_are_distinct_and_returned_as_given(train, ids, tmp_path, stored):
    items = ["NA", "null", "None", "007", "7", "物品"]
    frame = events(
        *(
            (user, START + pd.Timedelta(days=day), item)
            for user, item in zip(ids, items, strict=True)
            for day in range(3)
        )
    )
    frame.to_csv(tmp_path / "log.csv", index=False)
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True, date_format="iso")
    forms = tmp_path / "log.csv", frame, tmp_path / "log.jsonl"
    stores = [stored((*ids, number), form) for number, form in enumerate(forms)]
    model = train(stores[0])
    assert model.vocabulary.names["item"].to_pylist() == sorted(items)
    for form in stores:
        vectors = model.embed(form)
        assert sorted(vectors["user"].to_pylist()) == sorted(ids)
        assert len(np.unique(matrix(vectors), axis=0)) == len(ids)


def test_two_epochs_and_two_more_are_four(train, store, tmp_path):
    train(store, epochs=2, output=tmp_path / "resumed")
    resumed = train(store, epochs=4, output=tmp_path / "resumed", resume=True)
    straight = train(store, epochs=4, output=tmp_path / "whole")
    assert_same_model(resumed, straight)
    assert resumed.training["checks"] == straight.training["checks"]
    assert resumed.training["examples"] == straight.training["examples"] / 2


def test_the_seed_decides_the_model(train, model, store):
    assert_same_model(train(store, until=CUTOFF), model)
    with pytest.raises(AssertionError):
        assert_same_model(train(store, until=CUTOFF, seed=1), model)


def test_bfloat16_trains_alike_and_embeds_in_float32(train, store):
    exact, rough = (
        train(store, precision=p, validation_share=0.1) for p in ("float32", "bfloat16")
    )
    losses = [model.training["validation_loss"] for model in (exact, rough)]
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)
    vectors = torch.from_numpy(matrix(rough.embed(store)))
    assert (vectors.bfloat16().float() != vectors)[vectors != 0].float().mean() > 0.9


def test_save_and_load(model, store, vectors, tmp_path):
    model.save(tmp_path / "model")
    loaded = habitus.load(tmp_path / "model")
    assert loaded.embed(store, at=CUTOFF).equals(vectors)
    assert habitus.inspect(tmp_path / "model") == habitus.inspect(model)


def test_unseen_items_and_logins_still_count(model, tmp_path, stored):
    known = [(user, START, "1") for user in (1, 2, 3)]
    log = events(*known, (2, CUTOFF, "unseen"), (3, CUTOFF, None), (4, START, "unseen"))
    log = stored("unseen", log)
    vectors = matrix(model.embed(log, users=[1, 2, 3, 4, 5]))
    assert np.isfinite(vectors).all()
    assert all(np.abs(vectors[0] - other).max() > 1e-4 for other in vectors[1:])
    summary = habitus.embed(model, log, tmp_path / "out.parquet", users=[1, 2, 3, 4, 5])
    assert summary["events_with_unseen"]["item"] == 2
    assert summary["users_without_history"] == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log[["user", "time"]],
        lambda log: log[["user", "time", "item"]],
        lambda log: log.assign(item="only", category=None),
        lambda log: log.assign(source=log.source.mask(log.source == "shop")),
        lambda log: log.assign(value=np.where(log.index % 2, np.inf, np.nan)),
        lambda log: log.groupby("user").head(3),
        lambda log: log[log.user == log.user.mode()[0]],
        lambda log: log.assign(source=log.index % 12),
    ],
    ids=["bare", "items", "one item", "null source", "inf", "short", "one user", "12 sources"],
)
def test_sparse_and_odd_logs_train(train, log, change, stored):
    changed = change(log)
    store = stored(change, changed)
    vectors = matrix(train(store).embed(store))
    assert len(vectors) == changed.user.nunique()
    assert np.isfinite(vectors).all()


def parity_accuracy(model, log):
    """Of a head that tells odd users from even ones, by the learned dimensions and 40 labels."""
    head = make_pipeline(StandardScaler(), LogisticRegression())
    users = np.arange(200)
    folds = [(users[start : start + 40], users[100:]) for start in (0, 40)]
    learned = matrix(model.embed(log, users=users))[:, model.dimensions()["learned"]]
    return cross_val_score(head, learned, users % 2, cv=folds).mean()


def test_it_learns_a_planted_signal(method, train, stored):
    """Users draw on one of two sets of items, too many for a head to learn from 40 labels."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(1500), 12)
    item = 2 * rng.integers(300, size=len(user)) + user % 2
    log = pd.DataFrame(
        {"user": user, "time": 1_700_000_000 + rng.permutation(len(user)), "item": item}
    )
    log = stored("planted", log)
    settings = LONGER | SCHEDULES.get(method["name"], {})
    if "plain" in method["presets"]:  # since topics would have the signal before any training
        settings["preset"] = "plain"
    untrained = train(log, **settings | {"epochs": 1, "cuts": 1, "learning_rate": 1e-12})
    bar = max(0.95, parity_accuracy(untrained, log) + 0.1)
    assert parity_accuracy(train(log, **settings), log) > bar


def test_it_learns_a_signal_planted_in_a_further_column(method, train, stored):
    """Users draw on one of two sets of items, and of shops. It is tested on one event's shop alone.
    A head's 40 labels show it only half of the shops, which is worth about 0.75."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(800), 6)
    item, shop = 2 * rng.integers([[100], [30]], size=(2, len(user))) + user % 2
    times = 1_700_000_000 + rng.permutation(len(user))
    log = pd.DataFrame({"user": user, "time": times, "item": item, "shop_id": shop})
    model = train(stored("shops", log), **LONGER | SCHEDULES.get(method["name"], {}))
    assert parity_accuracy(model, stored("one shop", log[::6].assign(item=None))) > 0.85


def test_going_on_with_new_items_keeps_the_known_ones(model, log, store, vectors, stored):
    new = log[:300].assign(time=CUTOFF, item="0 new", category="a new", action="a new")
    grown = stored("grown", pd.concat([log, new, new.assign(source="a new source")]))
    still = habitus.pretrain(grown, start_from=model, epochs=1, learning_rate=1e-12, align=False)
    for field, names in model.vocabulary.names.items():
        assert still.vocabulary.names[field][: len(names)].equals(names)
    assert still.vocabulary.sources == model.vocabulary.sources
    assert "0 new" in still.vocabulary.names["item"].to_pylist()
    if model.method.name != "mafn":  # whose codebook moves at any learning rate
        # forecast counts each item's users again, which moves its item forecasts a little.
        moves = np.abs(
            matrix(still.embed(store, at=CUTOFF, allow_later_model=True)) - matrix(vectors)
        )
        assert np.quantile(moves, 0.85) < 1e-4 and moves.max() < 0.15

    trained = habitus.pretrain(grown, start_from=model, epochs=1)
    one, other = matrix(trained.embed(stored("new", events((1, START, "0 new"), (2, START, "?")))))
    assert np.abs(one - other).max() > 1e-3

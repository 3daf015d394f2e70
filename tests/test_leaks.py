"""The future cannot get in through a table of users, labels, a model, vectors or a profile."""

import numpy as np
import pandas as pd
import pytest
from logs import QUICK, START, shop_log

import habitus
from habitus import HabitusError

DAY = pd.Timedelta(days=1)
EARLY, AT = START + 83 * DAY, START + 90 * DAY
USERS = pd.DataFrame({"user": range(300)})
QUICKLY = {"at": AT, "seeds": 1}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return habitus.ingest(shop_log(), tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def model(store):
    return habitus.pretrain(store, until=EARLY, **QUICK)


@pytest.fixture(scope="module")
def later_model(store):
    return habitus.pretrain(store, **QUICK)


@pytest.mark.parametrize(
    "name", ["cutoff_time", "snapshot_date", "time", "event_timestamp", "As of", "Date"]
)
def test_the_usual_names_are_the_cutoff(store, model, name):
    users = USERS.assign(**{name: AT, "signup_date": START})
    assert model.embed(store, users=users).equals(model.embed(store, users=USERS.assign(at=AT)))


@pytest.mark.parametrize(
    "cell", [AT, AT.date(), "2023-09-29", "29/09/2023", "29 Sep 2023", 20230929, AT.timestamp()]
)
def test_any_other_column_of_dates_must_be_settled(store, model, cell, tmp_path):
    table = USERS.assign(picked_on=cell, label=[0, 1] * 150, score=0.5)
    table.to_csv(file := tmp_path / "users.csv", index=False)
    for users in (table, file):
        with pytest.raises(HabitusError, match=r"--column at=picked_on; if not, pass --column at="):
            model.embed(store, users=users)
        for name, at in (("picked_on", AT), ("", None)):
            found = model.embed(store, users=users, columns={"at": name})
            assert found["embedding"] == model.embed(store, at, USERS)["embedding"]
    with pytest.raises(HabitusError, match="'picked_on' holds dates"):
        habitus.evaluate(store, tasks=[f"labels:{file}"], at="end")


def test_labels_must_say_when_they_start_and_how_long_they_ran(store, model):
    labels = USERS.assign(label=[0, 1] * 150)
    dated = pd.concat(labels.assign(at=START + week * 7 * DAY) for week in range(4, 14))
    for verb in (
        lambda task, **options: habitus.evaluate(store, tasks=[task], seeds=1, **options),
        lambda task, **options: habitus.finetune(model, store, task, epochs=1, **options),
    ):
        with pytest.raises(HabitusError, match=r"has no cutoffs.*--at end"):
            verb(labels)
        with pytest.raises(HabitusError, match=r"has cutoffs.*--horizon"):
            verb(dated)
    assert habitus.evaluate(store, tasks=[labels], at="end").results["tasks"][0]["split"] == "user"
    task = habitus.evaluate(store, tasks=[dated], horizon="30d", seeds=1).results["tasks"][0]
    assert pd.Timestamp(task["test_cutoff"]) - pd.Timestamp(task["train_cutoff"]) == 30 * DAY
    assert task["train_rows"] == 3 * 300


def test_a_model_is_not_used_at_a_cutoff_that_it_was_trained_past(store, later_model, tmp_path):
    rows, log = USERS.assign(at=AT), shop_log()
    for call in (
        lambda **allow: later_model.embed(store, at=AT, **allow),
        lambda **allow: later_model.embed(log[log.time < AT], **allow),
        lambda **allow: habitus.embed(later_model, store, tmp_path / "v.csv", users=rows, **allow),
        lambda **allow: habitus.Embedder(later_model, store, **allow).fit_transform(rows),
        lambda **allow: habitus.onnx_inputs(later_model, store, AT, **allow),
    ):
        with pytest.raises(HabitusError, match=r"--until 2023-09-2.*--allow-later-model"):
            call()
        assert len(call(allow_later_model=True))
    with pytest.raises(HabitusError, match="--allow-later-model"):
        habitus.serve(later_model, store, at=AT, port=0)
    assert len(later_model.embed(log[log.user < 3])) == 3


def test_the_record_of_a_later_model_goes_with_every_form(store, later_model, tmp_path):
    table = later_model.embed(store, at=EARLY, allow_later_model=True)
    for name in ("v.csv", "v.parquet"):
        habitus.embed(later_model, store, tmp_path / name, EARLY, allow_later_model=True)
    for vectors in (table, table.to_pandas(), tmp_path / "v.csv", tmp_path / "v.parquet"):
        with pytest.raises(HabitusError, match=r"The model behind .* was trained on events up to"):
            habitus.evaluate(store, tasks=["churn"], embeddings=vectors, **QUICKLY)


def test_vectors_of_unknown_date_need_one(store):
    vectors = USERS.assign(x=np.arange(300) % 7)

    def split(**options):
        evaluation = habitus.evaluate(store, None, "churn", embeddings=vectors, **QUICKLY | options)
        return evaluation.results["tasks"][0]["split"]

    with pytest.raises(HabitusError, match=r"does not say when.*--embeddings-at"):
        split()
    with pytest.raises(HabitusError, match="inside the test window"):
        split(embeddings_at=AT + DAY)
    assert split(embeddings_at=EARLY) == "time"
    assert split(embeddings_at=AT) == "user"  # as they hold the earlier window's answers


def test_a_duration_is_not_taken_for_a_cutoff_in_1970(store):
    table = USERS.assign(time=np.arange(300) + 0.5, label=[0, 1] * 150)
    for given in ({"tasks": [table]}, {"tasks": "churn", "embeddings": table}):
        with pytest.raises(HabitusError, match="before the log starts"):
            habitus.evaluate(store, horizon="7d", **given | QUICKLY)


def test_two_vectors_for_a_user_at_one_cutoff_are_refused(store):
    twice = pd.concat([USERS.assign(at=EARLY, x=x) for x in (1.0, 2.0)])
    with pytest.raises(HabitusError, match="several rows for a user"):
        habitus.evaluate(store, tasks="churn", embeddings=twice, **QUICKLY)


def test_vectors_that_come_after_every_training_row_are_refused(store):
    labels = pd.concat(USERS.assign(label=[0, 1] * 150, at=at) for at in (EARLY, AT))
    with pytest.raises(HabitusError, match="no vector for any row that labels would train on"):
        habitus.evaluate(
            store, tasks=[labels], embeddings=USERS.assign(at=AT, x=1.0), horizon="7d", **QUICKLY
        )


@pytest.mark.parametrize(
    "spell",
    [lambda t: t, lambda t: t.dt.strftime("%d/%m/%Y"), lambda t: t.dt.strftime("%s").astype(int)],
)
def test_a_profile_that_knows_the_future_is_refused(store, model, spell):
    times = shop_log().groupby("user", as_index=False).time
    profile = times.max().assign(last_seen=lambda x: spell(x.pop("time")))
    with pytest.raises(HabitusError, match="'last_seen' has dates after the cutoff"):
        habitus.evaluate(store, model, "churn", profile=profile, **QUICKLY)
    with pytest.raises(HabitusError, match="'last_seen' has dates after the cutoff"):
        habitus.audience(model, store, "churn", profile=profile)
    joined = times.min().assign(joined=lambda x: spell(x.pop("time")))
    assert len(habitus.audience(model, store, "churn", profile=joined))


def test_a_backtest_refuses_a_model_that_saw_its_earliest_cutoff(store, model):
    with pytest.raises(HabitusError, match=r"--until 2023-09-15.*fewer --cutoffs"):
        habitus.backtest(store, "churn", model=model, at=AT, horizon="7d", cutoffs=3)


def test_a_backtest_is_blind_to_what_follows_each_cutoff(model):
    log = shop_log(120)
    is_later, is_after = log.time >= AT, log.time >= AT + 7 * DAY
    strangers = log[is_after].assign(user=-1, item="a new", value=10**6)
    one, added, moved = (
        habitus.backtest(x, ["churn", "spend"], model=model, at=AT, cutoffs=1)
        for x in (
            log[~is_after],
            pd.concat([log, strangers]),
            log.assign(user=log.user.mask(is_later, (log.user + 1) % 120)),
        )
    )
    assert one.predictions == added.predictions and one.results["tasks"] == added.results["tasks"]
    assert one.predictions.drop("label") == moved.predictions.drop("label")
    assert one.predictions["label"] != moved.predictions["label"]


def test_a_backtest_of_shuffled_outcomes_scores_a_half(store):
    rng = np.random.default_rng(0)
    labels = pd.concat(
        USERS.assign(label=rng.permutation(300) < 100, at=AT - week * 7 * DAY) for week in range(6)
    )
    (task,) = habitus.backtest(store, [labels], horizon="7d").results["tasks"]
    auc = task["metric"]["predictor"]
    assert 0.4 < auc["low"] < 0.5 < auc["high"] < 0.6
    assert "better than chance" in task["headline"][0] and task["verdict"] == "level"

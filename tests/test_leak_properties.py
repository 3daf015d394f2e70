"""Whatever happens from the cutoff on, nothing computed at it changes."""

import tempfile
from datetime import timedelta

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import QUICK, START, shop_log

import habitus
from habitus.prediction.audiences import rank_audience

DAY = pd.Timedelta(days=1)
COLUMNS = ["user", "time", "item"]
AT = START + 90 * DAY


def computed_at_the_cutoff(log):
    model = habitus.pretrain(log, until=AT, **QUICK)
    audiences = [rank_audience(model, log, task, at=AT) for task in ("churn", "adopt:item 3")]
    vectors = model.embed(log, at=AT)
    rows = pd.DataFrame({"user": [5, 1, 9999], "at": AT})
    return [
        model.id,
        habitus.finetune(model, log, "return:item 1", at=AT, epochs=1).id,
        vectors,
        habitus.similar(vectors, 5),
        habitus.Embedder(model, log).fit_transform(rows).tolist(),
        {name: array.tolist() for name, array in habitus.onnx_inputs(model, log, AT).items()},
        habitus.predict(log, ["spend", "comeback"], at=AT, model=model, reasons=3).to_pylist(),
        [(audience.table, audience.summary["windows"]) for audience in audiences],
    ]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    log = shop_log(120)
    return computed_at_the_cutoff(habitus.ingest(log[log.time < AT], tmp_path_factory.mktemp("s")))


@settings(max_examples=5)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([-1, 5, 9999]),
            st.sampled_from([0, 0.5, 10, 30_000]).map(lambda days: AT + timedelta(days)),
            st.sampled_from(["a first name", "item 3", None]),
            st.sampled_from(["purchase", "email_sent", "added"]),
            st.sampled_from(["shop", "app"]),
            st.sampled_from(["aisle 0", "a new aisle"]),
        ),
        min_size=3,
    ),
    st.sampled_from([0.01, 0.5, 1]),
)
def test_events_from_the_cutoff_on_change_nothing_at_it(expected, added, share):
    log = shop_log(120)
    later = log[log.time >= AT].sample(frac=share, random_state=0)
    new = pd.DataFrame(added, columns=[*COLUMNS, "action", "source", "category"])
    with tempfile.TemporaryDirectory() as name:
        store = habitus.ingest(pd.concat([log[log.time < AT], later, new.assign(value=1e6)]), name)
        assert computed_at_the_cutoff(store) == expected


@settings(max_examples=2)
@given(st.integers(1, 99))
def test_the_test_window_changes_labels_but_no_score(seed):
    log = shop_log(120)
    is_later = log.time >= AT
    other = log.assign(user=log.user.mask(is_later, (log.user + seed) % 120))
    one, two = (
        habitus.compare(x, "forecast", "churn", at=AT, config=QUICK, seeds=1).predictions
        for x in (log, other)
    )
    assert one.drop("label").equals(two.drop("label")) and one["label"] != two["label"]


def test_no_score_or_reason_changes_with_what_follows_its_rows_cutoff():
    """The fit sees nothing from the earliest cutoff on, and a row nothing from its own on."""
    log, later = shop_log(120), AT + 9 * DAY
    rows = pd.DataFrame({"user": [5, 1, 9999, 7, 7, 8], "at": [AT] * 4 + [later] * 2})
    is_seen = (log.time < AT) | (log.user.isin([7, 8]) & (log.time < later))
    new = log[~is_seen][::3].assign(item="a first name", action="added", source="app", value=1e6)
    added = pd.concat([new, new.assign(user=9999), new.assign(user=-1, category="a new aisle")])
    tasks = ["churn", "spend", "return:item 2", "sql:count(distinct item)"]
    one, two = (
        habitus.predict(x, tasks, users=rows, reasons=3, among="min(days_ago) < 40").to_pylist()
        for x in (log[is_seen], pd.concat([log, added]))
    )
    assert one == two

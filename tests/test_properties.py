"""Rules that hold for any input, tried on seeded random ones."""

import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import QUICK, START, shop_log, stored_rows

import habitus
from habitus import HabitusError
from habitus.io.ingestion import appending
from habitus.prediction.audiences import rank_audience

DAY = pd.Timedelta(days=1)
COLUMNS = ["user", "time", "item"]


def rows_of(store):
    rows = stored_rows(store)
    return Counter(zip(rows.user, rows.time, rows.item.fillna(""), strict=True))


STEPS = st.one_of(
    st.tuples(st.just("append"), st.integers(1, 3), st.integers(0, 3), st.booleans()),
    st.tuples(st.just("repeat"), st.integers(0, 9), st.sampled_from(["csv", "csv.gz", "parquet"])),
    st.tuples(st.just("forget"), st.integers(1, 5)),
    st.tuples(st.just("merge")),
)


@settings(max_examples=25)
@given(st.integers(0, 99), st.lists(STEPS, min_size=2, max_size=7))
def test_a_store_holds_what_a_plain_list_would(seed, steps):
    """Exports of a growing log add some days, reach back over others, and may stop mid-day."""
    rng = np.random.default_rng(seed)
    minutes = np.sort(rng.choice(25 * 1440, 400, replace=False))
    world = pd.DataFrame({
        "user": (np.arange(400) % 6).astype(str), "time": START + pd.to_timedelta(minutes, "min"),
        "item": rng.choice(["a", "b", "c"], 400),
    })  # fmt: skip
    world = world.loc[world.index.repeat(1 + (rng.random(400) < 0.05))]  # real repeats
    is_kept, exports, now = pd.Series(True, world.index).to_numpy(copy=True), [], START
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name, "store")

        def append(rows, suffix):
            file = Path(name, f"export.{suffix}")
            rows.to_parquet(file) if suffix == "parquet" else rows.to_csv(file, index=False)
            habitus.ingest(file, folder, append=True)

        for kind, *details in [("append", 2, 0, False), *steps]:
            if kind == "append":
                days, back, is_partial = details
                start, now = now - back * DAY, now + (days - 0.5 * is_partial) * DAY
                exports.append(world[world.time.between(start, now, "left")])
                append(exports[-1], "csv")
            elif kind == "repeat":
                append(exports[details[0] % len(exports)], details[1])
            elif kind == "forget":
                habitus.forget(folder, [user := str(details[0])])
                is_kept &= (world.user != user) | (world.time >= now)
            else:
                patch.setattr(appending, "MAX_PARTS", 0)  # so that every later append merges
            expected = world[is_kept & (world.time < now)][COLUMNS]
            assert rows_of(habitus.Store(folder)) == Counter(expected.itertuples(index=False))


SPELLINGS = [
    lambda t: t.isoformat(),
    lambda t: t.strftime("%Y-%m-%d %H:%M:%S.%f"),
    lambda t: (
        t.replace(tzinfo=UTC)
        .astimezone(timezone(timedelta(hours=-7)))
        .strftime("%Y-%m-%d %H:%M:%S.000 %z")
    ),
    lambda t: t.strftime("%d/%m/%Y %H:%M:%S"),
    lambda t: t.strftime("%m/%d/%Y %I:%M:%S %p"),
    lambda t: t.strftime("%d.%m.%y %H:%M:%S"),
    lambda t: t.strftime("%d %b %Y %H:%M:%S"),
    lambda t: t.strftime("%Y%m%d%H%M%S"),
    lambda t: str(pd.Timestamp(t).value // 10**9),
    lambda t: str(pd.Timestamp(t).value // 10**6),
]
ROWS = st.lists(
    st.tuples(
        st.sampled_from(["7", "007", "ada", "用户", "+44 79"]),
        st.datetimes(datetime(2002, 1, 1), datetime(2032, 1, 1)).map(
            lambda time: time.replace(microsecond=0, fold=0)
        ),
        st.text("a é,;|\t\n\"'#", max_size=6).map(str.strip),
    ),
    min_size=1,
    max_size=8,
)


def unquoted(frame, file, separator):
    rows = [COLUMNS, *frame.to_numpy()]
    file.write_text("".join(separator.join(row) + "\n" for row in rows), encoding="utf-8")


WRITERS = [
    ("csv", lambda frame, file: frame.to_csv(file, index=False)),
    ("csv", lambda frame, file: frame.to_csv(file, sep=";", quoting=1, encoding="utf-8-sig")),
    ("tsv.bz2", lambda frame, file: frame.to_csv(file, sep="\t", lineterminator="\r\n")),
    ("tsv", lambda frame, file: unquoted(frame, file, "\t")),
    ("csv", lambda frame, file: unquoted(frame, file, ",")),
    ("jsonl", lambda frame, file: frame.to_json(file, orient="records", lines=True)),
    ("parquet", lambda frame, file: frame.to_parquet(file)),
    ("xlsx", lambda frame, file: frame.to_excel(file, startrow=1)),
]


@settings(max_examples=120)
@given(ROWS, st.sampled_from(SPELLINGS), st.integers(0, len(WRITERS) - 1))
def test_a_table_is_read_back_the_same_or_refused(rows, spell, writer):
    frame = pd.DataFrame([(user, spell(time), item) for user, time, item in rows], columns=COLUMNS)
    (suffix, write), is_unquoted = WRITERS[writer], writer in (3, 4)
    with tempfile.TemporaryDirectory() as name:
        write(frame, file := Path(name, f"log.{suffix}"))
        try:
            found = rows_of(habitus.ingest(file, Path(name, "store")))
        except HabitusError as refusal:
            assert is_unquoted or "--time-format" in str(refusal)
            return
    # With no quoting, an item's own separators and quotes cannot be told from the file's.
    width = 2 if is_unquoted else 3
    assert sorted(row[:width] for row in found.elements()) == sorted(row[:width] for row in rows)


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

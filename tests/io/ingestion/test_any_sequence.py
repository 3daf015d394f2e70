"""After any appends and erasures, a store holds what a plain list would."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import START, stored_rows

import habitus
from habitus.io.ingestion import appending

DAY = pd.Timedelta(days=1)
COLUMNS = ["user", "time", "item"]
STEPS = st.one_of(
    st.tuples(st.just("append"), st.integers(1, 3), st.integers(0, 3), st.booleans()),
    st.tuples(st.just("repeat"), st.integers(0, 9), st.sampled_from(["csv", "csv.gz", "parquet"])),
    st.tuples(st.just("forget"), st.integers(1, 5)),
    st.tuples(st.just("merge")),
)


def rows_of(store):
    rows = stored_rows(store)
    return Counter(zip(rows.user, rows.time, rows.item.fillna(""), strict=True))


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

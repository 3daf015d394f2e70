"""Logs as people save them, and ways to compare the stores that are made of them."""

import numpy as np
import pandas as pd
from logs import START, stored_rows

import habitus

WRITERS = {
    "csv": lambda table, file: table.to_csv(file, index=False),
    "tsv.gz": lambda table, file: table.to_csv(file, sep="\t", lineterminator="\r\n"),
    "txt": lambda table, file: table.to_csv(file, sep=";", decimal=",", encoding="utf-8-sig"),
    "jsonl": lambda table, file: table.to_json(
        file, orient="records", lines=True, date_format="iso"
    ),
    "parquet": lambda table, file: table.to_parquet(file),
    "xlsx": lambda table, file: table.to_excel(file, index=False, startrow=2),
}
CLEAN = (
    "user,time,item,value\n"
    "1,2023-07-03 09:05:00,a,1.5\n"
    "2,2023-07-20 15:00:00,b,\n"
    "1,2023-07-04 00:00:00,,2\n"
)
CLEAN_TIMES = ["2023-07-03 09:05:00", "2023-07-20 15:00:00", "2023-07-04 00:00:00"]
TIMES = pd.date_range("2024-05-13 06:10", periods=6, freq="31h7min")
FRAME = pd.DataFrame({"user": [1, 2, 3] * 2, "time": TIMES, "item": list("abcdef")})
CSV = FRAME.to_csv(index=False)


def assert_same_store(one, other):
    pd.testing.assert_frame_equal(stored_rows(one), stored_rows(other))
    assert one.users.equals(other.users)


def with_times(*times):
    text = CLEAN
    for old, new in zip(CLEAN_TIMES, times, strict=True):
        text = text.replace(old, f'"{new}"')
    return text


def assert_is_clean(store):
    rows = stored_rows(store)
    assert store.users["user"].to_pylist() == [1, 2]
    assert rows.time.astype(str).tolist() == sorted(CLEAN_TIMES)
    assert rows.item.fillna("-").tolist() == ["a", "-", "b"]
    np.testing.assert_array_equal(rows.value, [1.5, 2, np.nan])


def times_of(store):
    return sorted(stored_rows(store).time)


def assert_same(store, log, tmp_path):
    whole = habitus.ingest(log, tmp_path / "whole")
    pd.testing.assert_frame_equal(stored_rows(store), stored_rows(whole))
    assert store.users.equals(whole.users) and store.summary() == whole.summary()


def days(log, first, last):
    return log[log.time.between(*(START + pd.Timedelta(days=day) for day in (first, last)), "left")]

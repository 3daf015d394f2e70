"""Any table, saved in any way, is read back the same or refused."""

import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pandas as pd
from hypothesis import example, given, settings
from hypothesis import strategies as st
from logs import stored_rows

import habitus
from habitus import HabitusError

COLUMNS = ["user", "time", "item"]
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


def rows_of(store):
    rows = stored_rows(store)
    return Counter(zip(rows.user, rows.time, rows.item.fillna(""), strict=True))


def unquoted(frame, file, separator):
    rows = [COLUMNS, *frame.to_numpy()]
    file.write_text("".join(separator.join(row) + "\n" for row in rows), encoding="utf-8")


@settings(max_examples=120)
@example([("7", datetime(2002, 1, 1), ",a\n,a")], SPELLINGS[0], 0)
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

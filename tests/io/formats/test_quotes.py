"""A stray quote never swallows rows."""

import pytest
from saved_logs import FRAME, TIMES, times_of

from habitus import HabitusError


def with_items(separator, **items):
    rows = [("user", "time", "item"), *FRAME.astype(str).to_numpy()]
    return "".join(separator.join([*row[:2], items.get(row[2], row[2])]) + "\n" for row in rows)


@pytest.mark.parametrize(
    "items",
    [{"b": '"Blue'}, {"b": '"Blue', "e": 'Vinyl 7"'}, {"c": '"Rain" (demo)'}, {"f": '"'}],
)
def test_a_quote_in_tsv_is_text(read, items):
    store = read(with_items("\t", **items), "log.tsv")
    assert times_of(store) == list(TIMES)
    assert set(store.names("item").to_pylist()) == {items.get(name, name) for name in "abcdef"}


@pytest.mark.parametrize("separator", [",", "\t"])
def test_cells_that_are_properly_quoted_stay_so(read, separator):
    items = ['say "hi"', "two\nlines, and more, too", "tab\tinside", '"', "x,y", "z"]
    store = read(FRAME.assign(item=items).to_csv(index=False, sep=separator))
    assert store.names("item").to_pylist() == sorted(items)


@pytest.mark.parametrize("rows_above", [0, 30_000])
@pytest.mark.parametrize("items", [{"b": '"Blue'}, {"b": '"Blue', "e": 'Vinyl 7"'}])
def test_a_quote_that_would_swallow_rows_of_csv_is_refused(read, items, rows_above):
    text = with_items(",", **items).replace("\n", "\n" + "9,2024-05-01,x\n" * rows_above, 1)
    with pytest.raises(HabitusError, match="quote"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        'user, time, item\n1, 2024-05-13, "a\n2, 2024-05-14, b\n3, 2024-05-15, c"\n',
        'user,time,item,x,y\n1,2024-05-13,"a,,\n2,2024-05-14,b,,\n3,2024-05-15,c",,\n',
        'user;time;item;x\n1;2024-05-13;"a\n\n2;2024-05-14;b"\n',
    ],
)
def test_however_the_rows_are_laid_out(read, text):
    with pytest.raises(HabitusError, match="would swallow the rows"):
        read(text)

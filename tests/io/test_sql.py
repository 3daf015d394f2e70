"""DuckDB keeps to its memory, and runs nothing from a log."""

import pandas as pd
import pytest
from logs import START, stored_rows
from saved_logs import CSV, TIMES, times_of

import habitus
from habitus import HabitusError


def test_sql_in_names_paths_and_ids_stays_text(tmp_path):
    sql = 'x\'); DROP TABLE "checked"; --'
    (folder := tmp_path / sql / f"action={sql}").mkdir(parents=True)
    frame = pd.DataFrame({sql: [sql, "b"], "time": START, "item": sql})
    frame.to_csv(folder / f"{sql}.csv", index=False)
    for _ in range(2):
        store = habitus.ingest(
            {sql: folder.parent}, tmp_path / "it's", append=True, columns={"user": sql}
        )
    assert stored_rows(store).iloc[1][["user", "source", "action", "item"]].tolist() == [sql] * 4
    assert habitus.forget(store, [sql])["events"] == 1


def test_the_memory_for_sorting_can_be_lowered(read, monkeypatch):
    from habitus.io.sql import connect, one_row

    monkeypatch.setenv("HABITUS_MEMORY", "200MiB")
    with connect() as db:
        assert one_row(db, "SELECT current_setting('memory_limit')") == ("200.0 MiB",)
    assert times_of(read(CSV)) == list(TIMES)
    monkeypatch.setenv("HABITUS_MEMORY", "plenty")
    with pytest.raises(HabitusError, match="HABITUS_MEMORY"):
        read(CSV)

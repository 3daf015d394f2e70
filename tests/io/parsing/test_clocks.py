"""A date and a time of day, in two columns."""

import pandas as pd
import pytest
from saved_logs import TIMES, times_of

from habitus import HabitusError


@pytest.mark.parametrize(
    ("date", "clock", "spelling"),
    [
        ("Date", "Time", "%H:%M"),
        ("order_date", "order_time", "%H:%M:%S"),
        ("event_date", "event_time", "%I:%M %p"),
        ("InvoiceDate", "time_of_day", "%H:%M"),
    ],
)
@pytest.mark.parametrize("day", ["%Y-%m-%d", "%d/%m/%Y", "%Y%m%d", "%m/%d/%Y 12:00:00 AM"])
def test_a_date_and_a_time_of_day_make_one_time(read, date, clock, spelling, day):
    frame = pd.DataFrame({"user": 1, date: TIMES.strftime(day), clock: TIMES.strftime(spelling)})
    assert times_of(read(frame.to_csv(index=False))) == list(TIMES)


def test_typed_dates_and_times_of_day(read, tmp_path):
    for clock in (TIMES.time, TIMES - TIMES.normalize()):
        frame = pd.DataFrame({"user": 1, "date": TIMES.date, "time": clock})
        frame.to_parquet(tmp_path / "log.parquet")
        assert times_of(read(frame)) == times_of(read(tmp_path / "log.parquet")) == list(TIMES)
    frame.assign(time=TIMES.time).to_excel(tmp_path / "log.xlsx")
    assert times_of(read(tmp_path / "log.xlsx")) == list(TIMES)
    hourly = pd.DataFrame({"user": 1, "date": TIMES.date, "hour": TIMES.hour})
    assert times_of(read(hourly)) == list(TIMES.floor("h"))
    assert times_of(read(hourly, columns={"clock": ""})) == list(TIMES.normalize())
    whole = pd.DataFrame({"user": 1, "order_date": TIMES, "hour": TIMES.hour})
    assert times_of(read(whole)) == list(TIMES)


@pytest.mark.parametrize("name", ["date", "timestamp", "started"])
def test_a_duration_called_time_is_not_taken_for_the_time(read, name):
    frame = pd.DataFrame({"user": 1, name: TIMES.date, "time": range(30, 36)})
    with pytest.raises(HabitusError, match=rf"'time' holds small numbers.*--column time={name}"):
        read(frame)
    assert times_of(read(frame, columns={"time": name})) == list(TIMES.normalize())

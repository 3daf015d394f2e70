"""Cutoffs and durations, as they are typed."""

from datetime import date, timedelta

import numpy as np
import pytest

from habitus import HabitusError
from habitus.instants import format_days, format_instant, parse_duration, parse_instant


@pytest.mark.parametrize(
    "instant",
    [
        "2023-07-20", "2023-07-20T08:00+08:00", "2023-07-20 00:00:00 UTC", 20230720,
        1_689_811_200, 1_689_811_200_000, date(2023, 7, 20), np.datetime64("2023-07-20"),
    ],
)  # fmt: skip
def test_every_spelling_is_one_instant(instant):
    assert format_instant(parse_instant(instant)) == "2023-07-20T00:00:00Z"


@pytest.mark.parametrize(
    "duration", ["1.5w", "10.5 days", "252H", "15120min", "907200s", timedelta(days=10.5)]
)
def test_every_unit_gives_one_duration(duration):
    assert parse_duration(duration, "horizon") == 907_200 * 10**6


@pytest.mark.parametrize("duration", ["7", "0d", "-1d", "3m", timedelta(0)])
def test_a_duration_needs_a_clear_unit_and_some_length(duration):
    with pytest.raises(HabitusError, match="as the horizon"):
        parse_duration(duration, "horizon")


def test_a_length_is_shown_in_the_largest_unit_that_fits():
    assert [format_days(days) for days in (12.345, 1, 0.5, 1 / 48)] == [
        "12.3d",
        "1d",
        "12h",
        "30min",
    ]

"""The lengths of time that define the tasks."""

from habitus.instants import DAY
from habitus.tasks.windows import Windows


def test_windows_are_the_papers_or_shrink_with_the_log():
    assert list(Windows.for_span(84 * DAY).summary().values()) == ["7d", "14d", "30d", "180d"]
    assert list(Windows.for_span(9 * DAY).summary().values()) == ["18h", "2d", "3d", "19d"]


def test_a_long_lapse_needs_no_memory_to_be_given():
    assert Windows.for_span(900 * DAY, lapse="200d").summary()["memory"] == "600d"

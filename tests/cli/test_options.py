"""A flag may be followed by several values."""

from habitus.cli.options import expand_lists


def test_a_flag_is_repeated_before_each_of_its_values():
    found = expand_lists(["evaluate", "log", "--task", "a", "b", "c", "-o", "out"])
    assert " ".join(found) == "evaluate log --task a --task b --task c -o out"


def test_a_log_that_comes_after_the_flags_is_not_taken_for_a_value():
    arguments = ["evaluate", "--task", "a", "log"]
    assert expand_lists(arguments) == arguments

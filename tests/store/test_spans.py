"""Strays and gaps are told from a log's own rhythm."""

import numpy as np
import pandas as pd
import pytest

from habitus.instants import DAY
from habitus.schema import SCHEMA
from habitus.store import spans
from habitus.store.in_memory import store_of
from habitus.store.spans import Gap, Span

START = pd.Timestamp("2023-01-02").value // 1000  # a Monday


def span_of(days, cutoff=None):
    times = START + (np.asarray(days) * DAY).astype(np.int64)
    columns = dict.fromkeys(SCHEMA.optional, [None] * len(times))
    store = store_of(times, columns | {"user": [n % 40 for n in range(len(times))]})
    return store.span(cutoff and START + int(cutoff * DAY))


def in_days(*times):
    return [round((time - START) / DAY) for time in times]


def steady(days, count=20_000, seed=0):
    return np.random.default_rng(seed).uniform(0, days, count)


@pytest.fixture(params=["exact", "sampled"], autouse=True)
def sampling(request, monkeypatch):
    if request.param == "sampled":
        monkeypatch.setattr(spans, "SAMPLED_EVENTS", 5000)


@pytest.mark.parametrize(
    "strays",
    [
        [110],
        [70 * 365],
        [-53 * 365],
        [-30, 110, 400, 30_000],
        [-53 * 365] * 1000,
        np.linspace(103, 160, 200),
    ],
)
def test_strays_are_counted_and_do_not_move_the_ends(strays):
    span = span_of([*(body := steady(100)), *strays])
    assert (span.first, span.last) == (span_of(body).first, span_of(body).last)
    assert (span.strays, span.gaps) == (len(strays), ())


def test_even_a_tiny_log_has_no_body_of_decades():
    span = span_of([-53 * 365, 1, 2, 40, 70 * 365])
    assert (in_days(span.first, span.last), span.strays) == ([1, 40], 2)


@pytest.mark.parametrize("trickle", [[], [51, 52.5, 54]])
@pytest.mark.parametrize("rounded", [False, True])
def test_an_outage_is_a_gap(trickle, rounded):
    days = steady(100)
    days = np.append(days[(days < 50) | (days >= 56)], trickle)
    (gap,) = span_of(days // 1 if rounded else days).gaps
    assert in_days(*gap) == [50 - rounded, 56]


def test_a_log_that_resumes_is_believed():
    span = span_of([*steady(100), *(400 + steady(5, 1000))])
    assert (span.strays, in_days(span.last, *span.gaps[0])) == (0, [405, 100, 400])


def test_the_silence_before_a_cutoff_is_judged_from_the_past_alone():
    days = steady(100)
    assert span_of(days, 101).gaps == ()
    assert in_days(*span_of(days, 110).gaps[0]) == [100, 110]
    assert span_of([*days, *(110 + steady(50))], 110) == span_of(days, 110)


RHYTHMS = {
    "weekends": lambda days: days[days % 7 < 4.7],
    "a break each winter": lambda days: days[(days % 365 < 300) | (days % 365 > 320)],
    "races": lambda days: days[days % 365 < 240] // 14 * 14,
    "monthly bills": lambda days: days // 30.4 * 30.4 // 1,
    "a launch that fades": lambda days: 2 ** (days / 80) - 1,
    "growth": lambda days: 800 - 2 ** (days / 90),
    "a few events a week": lambda days: days[:200],
}


@pytest.mark.parametrize("rhythm", RHYTHMS)
@pytest.mark.parametrize("seed", range(3))
def test_a_logs_own_rhythm_is_no_gap(rhythm, seed):
    days = RHYTHMS[rhythm](steady(800, seed=seed))
    span = span_of(days)
    assert (span.gaps, in_days(span.last)) == ((), [round(days.max())])


def test_an_event_at_the_cutoff_is_no_part_of_the_span():
    assert in_days(span_of([0, 1, 2, 3], cutoff=3).last) == [2]


def test_a_window_has_its_latest_gap_if_gaps_fill_enough_of_it():
    span = Span(0, 100, 0, (Gap(10, 20), Gap(50, 60)), 0)
    assert span.gap_in(15, 65, 0.29) == Gap(50, 60)
    assert span.gap_in(15, 65, 0.3) is span.gap_in(20, 50) is None

"""When a log was really running.

Its body is the stretch that holds nearly all its events. Strays are the few events far outside it,
such as those dated 1970. A gap is an outage inside it: a silence that the log's own rhythm of
nights and weekends does not explain.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from habitus.instants import DAY, format_days, format_instant
from habitus.ranges import expand_ranges, first_row_from
from habitus.store.parts import CHUNK_ROWS

SAMPLED_EVENTS, EXACT_TAIL = 1 << 18, 0.002
QUIET = 20  # a stretch is quiet if it has fewer events than usual by this factor
MAX_STRAYS = 0.1  # of the events, on each side
FAR = 5 * 365 * DAY
MIN_EVENTS, MIN_USERS = 50, 10  # a smaller log has no rhythm to judge by
RECURRENCES = np.array([7, 30.4, 365.25]) * DAY


class Gap(NamedTuple):
    start: int  # the last event before it
    stop: int

    def __str__(self) -> str:
        length = format_days((self.stop - self.start) / DAY)
        return (
            f"the gap of {length} from {format_instant(self.start)} to {format_instant(self.stop)}"
        )


@dataclass(frozen=True)
class Span:
    """Of the events before a cutoff, and of no others. Times are microseconds."""

    first: int  # the body's first event
    last: int
    strays: int
    gaps: tuple[Gap, ...]  # in order; the last may run to the cutoff
    usual_silence: int  # the longest that is no gap

    def gap_in(self, start: int, stop: int, fraction: float = 0) -> Gap | None:
        """The latest gap in a window, if gaps fill more than a fraction of it."""
        inside = {gap: min(gap.stop, stop) - max(gap.start, start) for gap in self.gaps}
        inside = {gap: length for gap, length in inside.items() if length > 0}
        return max(inside) if sum(inside.values()) > fraction * (stop - start) else None


def measure_span(time: np.ndarray, offsets: np.ndarray, cutoff: int | None, end: int) -> Span:
    """From a store's columns, all of whose events are before `end`."""
    until = end if cutoff is None else cutoff
    starts, stops = offsets[:-1], offsets[1:]
    if until < end:
        stops = first_row_from(time, starts, stops, until)
    span = _measure(histogram := _histogram(time, starts, stops, until, EXACT_TAIL), cutoff)
    fraction = span.strays / histogram.counts.sum()
    if histogram.unit > 1 and fraction > EXACT_TAIL / 2:  # so the body's ends were sampled
        span = _measure(_histogram(time, starts, stops, until, fraction + EXACT_TAIL), cutoff)
    return span


class _Histogram(NamedTuple):
    times: np.ndarray  # distinct
    counts: np.ndarray  # of events
    users: int
    unit: float  # the events that one in the sample stands for


def _histogram(
    time: np.ndarray, starts: np.ndarray, stops: np.ndarray, cutoff: int, tail: float
) -> _Histogram:
    """A long log is sampled, but for a fraction of its events at each end."""
    ends, users = np.cumsum(stops - starts), int((stops > starts).sum())
    if ends[-1] <= SAMPLED_EVENTS:
        times, counts = np.unique(time[expand_ranges(starts, stops - starts)], return_counts=True)
        return _Histogram(times, counts, users, 1)
    indices = np.sort(np.random.default_rng(0).integers(ends[-1], size=SAMPLED_EVENTS))
    user_indices = np.searchsorted(ends, indices, "right")
    sample = time[stops[user_indices] - (ends[user_indices] - indices)]
    low, high = np.quantile(sample, [tail, 1 - tail], method="nearest")
    sample = sample[(low <= sample) & (sample <= high)]
    chunks = (time[first : first + CHUNK_ROWS] for first in range(0, len(time), CHUNK_ROWS))
    tails = np.concatenate([t[(t < low) | ((high < t) & (t < cutoff))] for t in chunks])
    times, counts = np.unique(np.append(sample, tails), return_counts=True)
    scale = (ends[-1] - len(tails)) / len(sample)
    counts = counts * np.where((low <= times) & (times <= high), scale, 1)
    return _Histogram(times, counts, users, scale)


def _measure(histogram: _Histogram, cutoff: int | None) -> Span:
    times, counts, users, unit = histogram
    total, up_to = counts.sum(), np.cumsum(counts)
    few = max(MAX_STRAYS * total, total > 2)
    far = np.flatnonzero(np.diff(times) > FAR)
    first = far[up_to[far] <= few].max(initial=-1) + 1
    last = far[total - up_to[far] <= few].min(initial=len(times) - 1)
    kept = slice(first, last + 1)
    start, end, usual = int(times[first]), int(times[last]), 0
    gaps = [Gap(end, cutoff)] if cutoff and cutoff - end > FAR else []
    if total >= MIN_EVENTS and users >= MIN_USERS and start < end:
        rhythm = _Rhythm(times[kept], counts[kept], unit)
        start, end, usual = rhythm.first(), rhythm.last(), rhythm.usual_silence
        gaps = [gap for gap in rhythm.gaps if start <= gap.start < end]
        if cutoff and (end < times[last] < cutoff or rhythm.is_gap(end, cutoff)):
            gaps.append(Gap(end, cutoff))
    strays = round(counts[(times < start) | (times > end)].sum())
    return Span(start, end, strays, tuple(gaps), usual)


class _Rhythm:
    """Finds quiet stretches by a cumulative sum, so that a trickle of events does not end one."""

    def __init__(self, times: np.ndarray, counts: np.ndarray, unit: float) -> None:
        self.times, self.before, self.unit = times, np.append(0, np.cumsum(counts)), unit
        total, silences = self.before[-1], np.diff(times)
        low, high = np.searchsorted(self.before[1:], [total * 0.1, total * 0.9])
        low, high = (low, high) if low < high else (0, len(times) - 1)
        self.rate = (self.before[high] - self.before[low]) / (times[high] - times[low])
        self.least = max(min(2 * DAY, total / self.rate / 30), QUIET / self.rate)
        # The events that a quiet log would have had by each time, less those that this one has.
        # A silence's credit is capped, so that a log that resumes after one is believed.
        credit = np.minimum(silences, 10 * self.least) * self.rate / QUIET
        deficit = np.append(0, np.cumsum(credit - counts[1:]))
        starts = np.flatnonzero(deficit == np.minimum.accumulate(deficit))
        stretch = np.searchsorted(starts, np.arange(len(silences)), "right") - 1
        deepest = np.lexsort((deficit[:-1] + credit, stretch))
        stops = deepest[np.append(np.diff(stretch) > 0, True)] + 1
        self.ending = int(times[starts[-1]])  # from when the log stays quiet to its end
        self.starts, self.stops = times[starts[: len(stops)]], times[stops]
        lengths = self.stops - self.starts
        in_core = np.flatnonzero((times[low] <= self.starts) & (self.stops <= times[high]))
        self.longest = in_core[np.argsort(-lengths[in_core], kind="stable")[:4]]

        long = np.flatnonzero(silences > self.least)
        self.silences = [Gap(int(times[n]), int(times[n + 1])) for n in long]
        stretches = [
            Gap(self._snapped(int(self.starts[n])), int(self.stops[n]))
            for n in np.flatnonzero(lengths > self.least)
        ]
        self.gaps: list[Gap] = []
        for gap in sorted({*stretches, *self.silences}, key=lambda gap: (gap.start, -gap.stop)):
            if not (self.gaps and gap.start < self.gaps[-1].stop) and self.is_gap(*gap):
                self.gaps.append(gap)
        is_usual = ~np.isin(self.stops, [gap.stop for gap in self.gaps])
        self.usual_silence = int(lengths[in_core][is_usual[in_core]].max(initial=0))

    def is_gap(self, start: int, stop: int) -> bool:
        length, is_other = stop - start, (self.stops <= start) | (self.starts >= stop)
        lengths = self.stops - self.starts
        others = np.append(lengths[self.longest[is_other[self.longest]]], [0, 0, 0])
        if length <= max(self.least, 1.25 * others[1], 2 * others[2]):
            return False
        apart = np.abs(self.starts[is_other & (lengths >= length / 2)] - start)
        if (np.abs(apart[:, None] - RECURRENCES) <= np.minimum(length / 2, RECURRENCES / 8)).any():
            return False
        # A log that fades slowly has no gap: it must fall quiet at once.
        is_silent = not self._events(start, stop - 1)
        near = length if is_silent else min(length, max(7 * DAY, int(self.least)))
        inside = max(self.unit, self._events(start, min(start + near, stop - 1)))
        return self._events(start - near, start) >= QUIET * inside or start == self.times[0]

    def first(self) -> int:
        """After the last long silence that has only a trickle before it."""
        most = MAX_STRAYS * self.before[-1]
        return max(
            (
                stop
                for start, stop in self.silences
                if self._events(self.times[0] - 1, start)
                <= min(most, (stop - self.times[0]) * self.rate / QUIET)
            ),
            default=int(self.times[0]),
        )

    def last(self) -> int:
        """Before the first gap that has only a trickle after it."""
        most, end = MAX_STRAYS * self.before[-1], int(self.times[-1])
        starts = (gap.start for gap in self.gaps if gap.start >= self.ending)
        return min((start for start in starts if self._events(start, end) <= most), default=end)

    def _snapped(self, start: int) -> int:
        """Past the last few events of a quiet night, if a long silence follows them."""
        return next((s for s, _ in self.silences if 0 <= s - start <= self.least), start)

    def _events(self, after: int, until: int) -> float:
        return float(np.diff(self.before[np.searchsorted(self.times, [after, until], "right")])[0])

"""Hand-made features: what a careful analyst would count, and the bar for the vectors."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.prediction.features.events import Events
from habitus.prediction.features.named import Feature, Features, Topic
from habitus.ranges import starts_run
from habitus.store.parts import index_in
from habitus.store.store import Store

WINDOWS = (0.05, 0.25, 1, 3, 10)  # in horizons; and then all of the history
MAX_NAMES = {"event_type": 24, "category": 60, "item": 100, "action": 6}
REACH_HORIZONS = 3

FREQUENCY = Topic(
    "How often",
    "events on {days_2:of_days}; {days_5:day} with events in all",
    otherwise="{days_5:day} with events in all",
    absent="no events so far",
)
VOLUME = Topic(
    "How many events",
    "{events_2:event} in the last {horizon}; {events_5:count} in all",
    otherwise="{events_5:event} in all",
    absent="no events so far",
    is_watched=True,
)
VARIETY = Topic(
    "How many items",
    "used {items_2:item} in the last {horizon}; {items_5:count} in all",
    otherwise="has used {items_5:item} in all",
    absent="has used no items",
)
VALUE = Topic(
    "Value",
    "total value of {value_2:number} in the last {horizon}; {value_5:number} in all",
    otherwise="total value of {value_5:number} in all",
    absent="total value of 0 so far",
    is_watched=True,
)
RECENCY = Topic(
    "Time since the last visit",
    "last active {recency:days} ago; usually every {gap:every}",
    otherwise="usually active every {gap:every}",
    absent="never active so far",
    is_watched=True,
)
TENURE = Topic("Time since the first event", "first seen {first:days} ago", is_watched=False)
TIMING = Topic(
    "Time of day and week",
    "{weekend:percent} of events at weekends; their mean time of day is {hour:hour} UTC",
)

# For each field, the names that get a column. An event type is a source and an action.
type Names = dict[str, list[list[str]]]


def commonest_names(store: Store, cutoff: int, horizon: int, least: int = 0) -> Names:
    """Those that most users had in a few horizons before `cutoff`, or at `least` so long."""
    history = HistoryWindow.before(store, cutoff)
    reach = {field: np.zeros(0, np.int64) for field in MAX_NAMES}
    lately = history.since(history.cutoffs - max(REACH_HORIZONS * horizon, least))
    for events in Events.in_chunks(lately):
        for field, total in reach.items():
            codes = events.codes(field)
            users = np.bincount(codes[events.is_last_of(codes)], minlength=len(total))
            users[: len(total)] += total
            reach[field] = users

    names = {}
    for field, users in reach.items():
        used = np.flatnonzero(users[1:]) + 1
        commonest = np.sort(used[np.argsort(-users[used], kind="stable")[: MAX_NAMES[field]]])
        names[field] = [name_of(store, field, code) for code in commonest.tolist()]
    return names


def name_of(store: Store, field: str, code: int) -> list[str]:
    if field == "event_type":
        return name_of(store, "source", code >> 16) + name_of(store, "action", code & 0xFFFF)
    return [store.names(field)[code - 1].as_py() if code else ""]


class CountFeatures:
    def __init__(self, store: Store, names: Names, horizon: int, has_value: bool) -> None:
        self.horizon, self.has_value = horizon / DAY, has_value
        self.subjects = {
            field: [" ".join(dict.fromkeys(filter(None, n))) for n in names[field]]
            for field in names
        }
        self._codes = {field: _codes(store, field, names[field]) for field in names}

    def of_users(self, events: Events) -> Features:
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            return Features.join(
                [*self._windows(events), *self._rhythm(events), *self._names(events)]
            )

    def of_targets(self, events: Events, items: np.ndarray, categories: np.ndarray) -> Features:
        """Each entry's own use of its item, in all and by action, and of the item's category."""
        is_item, is_category = (
            (events.codes(field) == wanted) & (wanted > 0)
            for field, wanted in (
                ("item", items[events.segment_ids]),
                ("category", categories[events.segment_ids]),
            )
        )
        return Features.join([
            self._use(events, ~is_item, ["this item"]),
            self._use(events, ~is_category, ["this item's category"]),
            self.by_action(events.where(is_item)),
        ])  # fmt: skip

    def of_set(self, own: Events) -> Features:
        """From the events with a set of items: its use in all, and by action."""
        in_all = self._use(own, np.zeros(len(own.rows), int), ["this item"])
        return Features.join([in_all, self.by_action(own)])

    def by_action(self, of_item: Events) -> Features:
        subjects = [f"{name} of this item" for name in self.subjects["action"]]
        return self._use(of_item, self.columns(of_item, "action"), subjects)

    def columns(self, events: Events, field: str) -> np.ndarray:
        """Each event's index among the field's names; their count if it has none of them."""
        known, codes = self._codes[field], events.codes(field)
        # The last is for the names that this log lacks.
        column = np.full(max(codes.max(initial=0), known.max(initial=0)) + 2, len(known))
        column[known] = np.arange(len(known))
        return column[codes]

    def _windows(self, events: Events) -> Iterator[Features]:
        edges = self.horizon * np.array(WINDOWS)
        window = (events.ages > edges[:, None]).sum(axis=0, dtype=np.uint8)
        # A user's events in one window are neighbours, so each run is summed at once.
        firsts = np.flatnonzero(is_first := starts_run(events.segment_ids, window))
        runs, items = events.where(is_first), events.codes("item")

        def within(weights: np.ndarray) -> np.ndarray:
            sums = np.add.reduceat(weights, firsts, dtype=float)
            return runs.sums(window[firsts], len(WINDOWS) + 1, sums).cumsum(axis=1)

        yield VOLUME(events=within(np.ones(len(items))))
        days, times = (within(events.ends_run(x)) for x in (np.floor(events.ages), events.times))
        yield FREQUENCY(days=days, times=times)
        yield VARIETY(items=within(events.is_last_of(items) & (items > 0)))
        if self.has_value:
            total = within(events.amounts)
            yield VALUE(value=total, mean=total / within(~np.isnan(events.values)))

    def _rhythm(self, events: Events) -> Iterator[Features]:
        ages, hours = events.ages, events.times // (DAY // 24)
        mean, square, hour, weekend = (
            events.total(x) / events.total()
            for x in (ages, ages**2, hours - hours // 24 * 24, events.is_weekend)
        )
        gaps = events.gaps(np.floor(ages))
        yield RECENCY(last_event=events.newest(ages))
        first, deviation = events.reduce(np.maximum, ages), np.sqrt((square - mean**2).clip(0))
        yield TENURE(first=first, mean=mean, deviation=deviation)
        yield TIMING(hour=hour, weekend=weekend)
        yield FREQUENCY(gap=events.total(gaps) / events.total(gaps > 0))
        yield FREQUENCY(longest_gap=events.reduce(np.maximum, gaps))

    def _names(self, events: Events) -> Iterator[Features]:
        yield self._use(events, self.columns(events, "event_type"), self.subjects["event_type"])
        for field in ("category", "item"):
            subjects, phrase = (
                self.subjects[field],
                "{count:event} with the " + field + " {subject}",
            )
            topics = (
                Topic(f"Use of the {field} {s}", phrase, s, is_watched=False) for s in subjects
            )
            counts = events.sums(self.columns(events, field), len(subjects))
            yield Features.of(counts, [Feature(topic, "count") for topic in topics])

    def _use(self, events: Events, columns: np.ndarray, subjects: Sequence[str]) -> Features:
        """How often in all, how often within a horizon, and how long ago."""
        width = len(subjects)
        parts = {
            "count": events.sums(columns, width),
            "lately": events.sums(columns, width, events.ages <= self.horizon),
            "age": events.minima(columns, width, events.ages),
        }
        names = [Feature(use_of(subject), key) for key in parts for subject in subjects]
        return Features.of(np.hstack(list(parts.values())), names)


def use_of(subject: str) -> Topic:
    return Topic(
        f"Events of {subject}",
        "{subject}: {lately:event} in the last {horizon}; {count:count} in all; "
        "most recently {age:days} ago",
        subject,
        otherwise="{subject}: {count:event} in all; most recently {age:days} ago",
        absent="{subject}: no events so far",
        is_watched=True,
    )


def _codes(store: Store, field: str, names: Sequence[Sequence[str]]) -> np.ndarray:
    """-1 where the log lacks the name."""
    if field == "event_type":
        sources = _codes(store, "source", [name[:1] for name in names])
        actions = _codes(store, "action", [name[1:] for name in names])
        return np.where((sources < 0) | (actions < 0), -1, sources << 16 | actions)
    known, texts = store.names(field), [text for (text,) in names]
    codes = 1 + index_in(pa.array(texts, known.type), known).astype(int)
    return np.where(codes > 0, codes, [-1 if text else 0 for text in texts]).astype(int)

"""Which events show that a user is there, and how often users usually are."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.ranges import expand_ranges, starts_run
from habitus.store.parts import CHUNK_ROWS
from habitus.store.store import SNAPSHOT_ACTION, Store
from habitus.tasks.names import find_code
from habitus.tasks.queries import Condition

# Not `message`, `push` or `sent` alone: in many logs those are what users do.
MAIL = (
    r"((marketing|promo|direct) ?)?(e ?mail|mail(er|ing)?|newsletter|campaign|notification"
    r"|push ?notification|reminder)s?"
)
SENDABLE = rf"({MAIL}|(push|sms|coupon|offer|promo|promotion|catalog|catalogue|letter)s?)"
SENT = r"(send|sent|deliver(ed|y)?|received?|bounced?|dropped|issued|mailed|targeted)"
PASSIVE = re.compile(
    rf"{MAIL}|{SENDABLE} ?{SENT}|{SENT} ?{SENDABLE}|received?|delivered|bounced|e?mailed|notified"
)
SAMPLED_USERS, SAMPLED_EVENTS, MIN_USERS = 2000, 1000, 10


class Activity:
    def __init__(
        self,
        store: Store,
        actions: Sequence[str],
        passive: Sequence[str],
        where: str | None = None,
        is_strict: bool = True,
    ) -> None:
        """If any `actions` are given, only they count. `passive` are actions or sources that are
        sent to a user, besides those with the usual names; '' among them turns those off.
        `where` is a condition that replaces the usual exceptions; named ones still narrow it.
        Unless `is_strict`, a name that the store lacks is no mistake, and matches no event."""
        self.store, self.is_selective = store, bool(actions) or where is not None
        sources, names = (["", *store.names(field).to_pylist()] for field in ("source", "action"))
        is_passive = np.zeros((len(sources), len(names)), bool)
        self.recognised: list[str] = []
        if "" not in passive and where is None:
            is_passive[:, [_is_sent(name) for name in names]] = True
            self.recognised = [name for name in names if _is_sent(name)]
            for code in (
                c for c, source in enumerate(sources) if re.fullmatch(SENDABLE, _words(source))
            ):
                for action, name in enumerate(names):
                    if not is_passive[code, action] and _is_sent(f"{sources[code]} {name}"):
                        is_passive[code, action] = True
                        if name or not store.has("action"):
                            self.recognised.append(f"{sources[code]} {name}".strip())
        for name in filter(None, passive):
            if source := store.code("source", name):
                is_passive[source] = True
            else:
                is_passive[:, _action_codes(store, [name], is_strict)] = True
        self._is_passive, self._is_active = is_passive, ~is_passive
        if where is None and (snapshot := store.code("action", SNAPSHOT_ACTION)):
            self._is_active[:, snapshot] = False  # taken of a device, not by its user
        if actions:
            self._is_active[:] = False
            self._is_active[:, _action_codes(store, actions, is_strict)] = True
        self._meets_where: np.ndarray | None = None  # for each row, if its type does not settle it
        if where is not None:
            self._narrow(Condition(store, where, "--where", is_strict))
            if is_strict and len(self._inactive) == len(store):
                raise HabitusError(
                    f"No event counts as activity with --where {where!r}. `habitus inspect` lists "
                    "the log's sources and actions."
                )

    def _narrow(self, condition: Condition) -> None:
        if condition.is_by_event_type:
            self._is_active &= condition.of_event_types()
        else:
            self._meets_where = condition.of_events()

    def is_active(self, rows: np.ndarray | slice) -> np.ndarray:
        if self._is_active.all() and isinstance(rows, np.ndarray):
            is_active = np.ones(len(rows), bool)
        else:
            is_active = self._is_active[self._event_types(rows)]
        return is_active if self._meets_where is None else is_active & self._meets_where[rows]

    def is_passive(self, rows: np.ndarray) -> np.ndarray:
        return self._is_passive[self._event_types(rows)]

    def count(self, history: HistoryWindow) -> np.ndarray:
        return history.lengths - history.count(self._inactive)

    def total(self, history: HistoryWindow, field: str) -> np.ndarray:
        """The sum of a numeric field over each entry's activity. A missing number adds nothing."""
        parts = []
        for some, rows, segment_ids in history.chunks():
            amounts = np.nan_to_num(self.store.column(field)[rows]) * self.is_active(rows)
            parts.append(np.bincount(segment_ids, amounts, len(some)))
        return np.concatenate(parts, dtype=float)

    def decayed_counts(
        self, history: HistoryWindow, half_lives: Sequence[float], only: np.ndarray | None = None
    ) -> np.ndarray:
        """[entries, half-lives]: the logarithm of a count of events, among some sorted rows or else
        the entry's activity, in which each event decays with its age."""
        parts = []
        chunks = history.chunks() if only is None else [(history, *history.among(only))]
        for some, rows, segment_ids in chunks:
            counts = self.is_active(rows) if only is None else 1
            ages = some.cutoffs[segment_ids] - self.store.time[rows]
            weights = (
                counts * np.exp(ages * (np.log(0.5) / half_life)) for half_life in half_lives
            )
            parts.append(np.column_stack([np.bincount(segment_ids, w, len(some)) for w in weights]))
        return np.log(np.concatenate(parts) + 1e-12)

    def usual_gap(self, cutoff: int, same_visit: int) -> float:
        """The typical user's typical time between visits; 0 if too few have come twice."""
        history = HistoryWindow.before(self.store, cutoff)
        history = history[history.lengths > 1]
        history = history[:: 1 + len(history) // SAMPLED_USERS]
        lengths = np.minimum(history.lengths, SAMPLED_EVENTS)
        rows, segment_ids = expand_ranges(history.stops - lengths, lengths), np.arange(len(history))
        is_active = self.is_active(rows)
        segment_ids, times = (
            np.repeat(segment_ids, lengths)[is_active],
            self.store.time[rows[is_active]],
        )
        is_gap = (np.diff(segment_ids) == 0) & (np.diff(times) > same_visit)
        segment_ids, gaps = segment_ids[1:][is_gap], np.diff(times)[is_gap]
        firsts = np.flatnonzero(starts_run(segment_ids))
        if len(firsts) < MIN_USERS:
            return 0
        middles = (firsts + np.append(firsts[1:], len(gaps)) - 1) // 2
        return float(np.median(gaps[np.lexsort((gaps, segment_ids))][middles]))

    def _event_types(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        return self.store.column("source")[rows], self.store.column("action")[rows]

    @cached_property
    def rows(self) -> np.ndarray:
        """The store's that count."""
        return self._rows_that(are_active=True)

    @cached_property
    def _inactive(self) -> np.ndarray:
        is_everything = self._is_active.all() and self._meets_where is None
        return np.zeros(0, np.int64) if is_everything else self._rows_that(are_active=False)

    def _rows_that(self, are_active: bool) -> np.ndarray:
        parts = [
            first + np.flatnonzero(self.is_active(slice(first, first + CHUNK_ROWS)) == are_active)
            for first in range(0, len(self.store), CHUNK_ROWS)
        ]
        return np.concatenate([np.zeros(0, np.int64), *parts])


def _action_codes(store: Store, names: Sequence[str], is_strict: bool) -> list[int]:
    return [find_code(store, "action", n) for n in names if is_strict or store.code("action", n)]


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name).strip().casefold()


def _is_sent(name: str) -> bool:
    return bool(PASSIVE.fullmatch(_words(name)))

"""A history as app usage: recent launches, installs and uninstalls, and what is installed."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from tempfile import TemporaryFile
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from habitus.history.action_roles import INSTALL, LAUNCH, SNAPSHOT, UNINSTALL, UNUSED
from habitus.history.batch import Batch
from habitus.history.event_index import EventIndex, map_rows
from habitus.history.views import View
from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.ranges import expand_ranges, starts_run

LAUNCHES, CHANGES, RETENTION, COUNTED = range(4)  # a batch's sequences
MAX_SPELLS = 1024  # of a user's newest, from which retention is read


class UsageIndex(NamedTuple):
    """Sorted rows. A spell is the time for which one user has one item installed."""

    launches: np.ndarray
    changes: np.ndarray
    spell_starts: np.ndarray
    spell_ends: np.ndarray  # for each start, the row that ends it, or a later user's


@dataclass(frozen=True)
class UsageView(View):
    layout = """Three sequences: launches within `launch_days`, installs and uninstalls within
        `change_days`, and the event that installed each item that is still installed. The first
        two keep at most their `length` and at least `least_length` of the newest events. `roles`
        gives each action code's: 0 unused, 1 launch, 2 install, 3 uninstall, 4 snapshot. With no
        install action, the first launch of an item is also its install. If `counted_length` is not
        0, a fourth sequence has so many of the newest launches, however old."""
    extra_inputs: ClassVar[dict[str, str]] = {
        "role": "In the second and third sequence, 3 for an uninstall and otherwise 2. Elsewhere 1."
    }

    roles: tuple[int, ...]  # of each action code
    launch_days: float
    change_days: float
    launch_length: int
    change_length: int
    least_length: int  # of newest events that are kept however old they are
    counted_length: int = 0  # of launches that are only counted, which costs far less than encoding

    @property
    def sequences(self) -> int:
        return COUNTED + bool(self.counted_length)

    def inputs(self, event_index: EventIndex, history: HistoryWindow) -> Batch:
        index = self._index(event_index)
        launches, launchers = self._in_window(
            index.launches, history, self.launch_days, self.launch_length
        )
        changes, changers = self._in_window(
            index.changes, history, self.change_days, self.change_length
        )
        spells, holders = _newest(index.spell_starts, history, MAX_SPELLS)
        # A spell whose end is not before the cutoff has, as far as was known then, no end.
        is_open = index.spell_ends[spells] >= history.stops[holders]
        counted, counters = _newest(index.launches, history, self.counted_length)
        rows = [
            index.launches[launches],
            index.changes[changes],
            index.spell_starts[spells[is_open]],
            index.launches[counted],
        ]
        users, count = (launchers, changers, holders[is_open], counters), self.sequences
        segment_ids = np.concatenate([count * own + k for k, own in enumerate(users)])
        in_order = np.concatenate(rows)[np.argsort(segment_ids, kind="stable")]
        lengths = np.bincount(segment_ids, minlength=count * len(history)).reshape(-1, count)
        batch = event_index.gather(history, in_order, lengths)
        role = torch.tensor(self.roles)[batch.codes["action"]]
        is_change = torch.isin(batch.segment_ids % count, torch.tensor([CHANGES, RETENTION]))
        role[is_change & (role != UNINSTALL)] = INSTALL
        return replace(batch, codes=batch.codes | {"role": role})

    def future(self, event_index: EventIndex, after: HistoryWindow, cuts: np.ndarray) -> Batch:
        """The launches in the window from each cut on, and as many as an input may hold."""
        launches = self._index(event_index).launches
        window = after.until(cuts + round(self.launch_days * DAY))
        firsts, stops = np.searchsorted(launches, [window.starts, window.stops])
        lengths = np.minimum(stops - firsts, self.launch_length)
        rows = launches[expand_ranges(firsts, lengths)]
        return event_index.gather(replace(after, cutoffs=cuts), rows, lengths[:, None])

    def _in_window(
        self, index: np.ndarray, history: HistoryWindow, days: float, limit: int
    ) -> tuple[np.ndarray, np.ndarray]:
        window = history.since(history.cutoffs - round(days * DAY))
        firsts, stops = np.searchsorted(index, [window.starts, window.stops])
        return _newest(
            index, history, np.minimum(np.maximum(stops - firsts, self.least_length), limit)
        )

    def _index(self, event_index: EventIndex) -> UsageIndex:
        if self not in event_index.indexes:
            with ExitStack() as stack:
                files = [stack.enter_context(TemporaryFile()) for _ in UsageIndex._fields]
                for rows in event_index.history.rows():
                    for file, part in zip(files, self._index_users(event_index, rows), strict=True):
                        file.write(part.data)
                event_index.indexes[self] = UsageIndex(*map(map_rows, files))
        return event_index.indexes[self]

    def _index_users(self, event_index: EventIndex, rows: np.ndarray) -> UsageIndex:
        store = event_index.store
        roles = np.array(self.roles)[event_index.codes_of("action", rows)]
        roles[event_index.codes_of("source", rows) == 0] = UNUSED
        installing = INSTALL if INSTALL in self.roles else LAUNCH

        # An era starts with a user or with a snapshot, and no spell outlasts its era.
        users = store.users_of(rows)
        starts_era = np.diff(users, prepend=-1) != 0
        listed = np.flatnonzero(roles == SNAPSHOT)
        starts_era[listed[starts_run(users[listed], store.time[rows[listed]])]] = True
        eras, era_ends = np.cumsum(starts_era) - 1, np.append(rows[starts_era][1:], len(store))

        # Within an era and an item, only the events that flip "installed" matter.
        items = store.column("item")[rows]
        marks = np.flatnonzero(np.isin(roles, [installing, SNAPSHOT, UNINSTALL]) & (items > 0))
        marks = marks[np.argsort(eras[marks] << 32 | items[marks], kind="stable")]
        flips = marks[starts_run(eras[marks], items[marks], roles[marks] == UNINSTALL)]
        is_last = np.roll(starts_run(eras[flips], items[flips]), -1)
        ends = np.where(is_last, era_ends[eras[flips]], np.roll(rows[flips], -1))
        opens = np.flatnonzero(roles[flips] != UNINSTALL)
        opens = opens[np.argsort(flips[opens])]
        starts = flips[opens]

        is_change = (roles == INSTALL) | (roles == UNINSTALL)
        is_change[starts] |= roles[starts] == LAUNCH
        return UsageIndex(rows[roles == LAUNCH], rows[is_change], rows[starts], ends[opens])


def _newest(
    index: np.ndarray, history: HistoryWindow, limit: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """The indices in `index` of each entry's newest rows, and the entry that each is for."""
    firsts, stops = np.searchsorted(index, [history.starts, history.stops])
    lengths = np.minimum(stops - firsts, limit)
    return expand_ranges(stops - lengths, lengths), np.repeat(np.arange(len(history)), lengths)

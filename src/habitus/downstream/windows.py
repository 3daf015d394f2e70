"""The lengths of time that define the tasks, and the cutoffs that a log allows."""

from dataclasses import asdict, dataclass
from typing import Self

from habitus.errors import HabitusError
from habitus.events.instants import DAY, Duration, format_days, format_instant, parse_duration
from habitus.events.store import Store

PAPER_DAYS = {"horizon": 7, "lapse": 14, "recent": 30, "memory": 180}
LONG_ENOUGH_DAYS = 84
# A log is taken to cover a window if it stops short by no more than this share of it.
SLACK = 0.02


@dataclass(frozen=True)
class Windows:
    """In microseconds."""

    horizon: int  # labels come from this long after a cutoff
    lapse: int  # a lapsed user has not used the item for this long
    recent: int  # a user who can churn was active, and a new item was released, within this
    memory: int  # a lapsed user did use the item within this

    @classmethod
    def for_span(cls, span: int, **given: Duration | None) -> Self:
        """The paper's, shrunk in proportion for a short log."""
        scale = min(1, span / (LONG_ENOUGH_DAYS * DAY))
        lengths = {name: _rounded(days * DAY * scale) for name, days in PAPER_DAYS.items()}
        chosen = {name: parse_duration(text, name) for name, text in given.items() if text}
        lengths["recent"] = max(lengths["recent"], chosen.get("horizon", 0))
        windows = cls(**lengths | chosen)
        if windows.memory <= windows.lapse:
            raise HabitusError(
                f"The memory ({format_days(windows.memory / DAY)}) must be longer than the "
                f"lapse ({format_days(windows.lapse / DAY)})."
            )
        return windows

    def summary(self) -> dict[str, str]:
        return {name: format_days(length / DAY) for name, length in asdict(self).items()}

    def last_cutoff(self, store: Store) -> int:
        """The last whose label window the log covers. A log of dates covers all its last day."""
        has_dates = store.first_time % DAY == 0 and store.last_time % DAY == 0
        end = store.last_time + (DAY if has_dates else 1 + round(SLACK * self.horizon))
        return end - self.horizon

    def default_cutoff(self, store: Store) -> int:
        return self.last_cutoff(store) // _unit(self.horizon) * _unit(self.horizon)

    def check_closed(self, store: Store, cutoff: int) -> None:
        if cutoff > self.last_cutoff(store):
            raise HabitusError(
                f"The {format_days(self.horizon / DAY)} from {format_instant(cutoff)} run past "
                f"the log's end, {format_instant(store.last_time)}. The last usable cutoff is "
                f"--at {format_instant(self.default_cutoff(store))}."
            )


def _unit(length: float) -> int:
    return next((unit for unit in (DAY, DAY // 24, 60_000_000, 1_000_000) if length >= unit), 1)


def _rounded(length: float) -> int:
    return max(1, round(length / _unit(length)) * _unit(length))

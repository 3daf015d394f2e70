"""The lengths of time that define the tasks, and the cutoffs that a log allows."""

from dataclasses import asdict, dataclass
from typing import Self

from habitus.errors import HabitusError
from habitus.instants import DAY, Duration, format_days, format_instant, parse_duration
from habitus.store.spans import Gap, Span

PAPER_DAYS = {"horizon": 7, "lapse": 14, "recent": 30, "memory": 180}
LONG_ENOUGH_DAYS = 84
# A log is taken to cover a window if it stops short by no more than this fraction of it.
SLACK = 0.02
# A stretched horizon is the first of these that leaves room for a visit to be a little late.
HORIZON_DAYS = (1, 2, 3, 5, 7, 14, 21, 30, 45, 60, 90, 120, 180, 270, 460)
ROOM, MAX_OF_SPAN = 1.25, 1 / 3
MAX_GAP_IN_WINDOW, MAX_GAP_BEFORE, MAX_STEPS_BACK = 0.1, 0.5, 12


@dataclass(frozen=True)
class Windows:
    """In microseconds."""

    horizon: int  # labels come from this long after a cutoff
    lapse: int  # a lapsed user has not used the item for this long
    recent: int  # a user who can churn was active, and a new item was released, within this
    memory: int  # a lapsed user did use the item within this

    @classmethod
    def for_span(cls, span: int, usual_gap: float = 0, **given: Duration | None) -> Self:
        """The paper's, shrunk in proportion for a short log, and stretched for users whose
        visits are further apart than its horizon."""
        scale = min(1, span / (LONG_ENOUGH_DAYS * DAY))
        lengths = {name: rounded(days * DAY * scale) for name, days in PAPER_DAYS.items()}
        chosen = {name: parse_duration(text, name) for name, text in given.items() if text}
        if usual_gap > lengths["horizon"]:
            fitting = [days * DAY for days in HORIZON_DAYS if days * DAY <= span * MAX_OF_SPAN]
            enough = next((h for h in fitting if h >= ROOM * usual_gap), max(fitting, default=0))
            lengths["horizon"] = max(lengths["horizon"], enough)
            if "memory" not in chosen:
                lengths["lapse"] = max(lengths["lapse"], enough)
                lengths["memory"] = max(lengths["memory"], 3 * enough)
        lengths["recent"] = max(lengths["recent"], (lengths | chosen)["horizon"])
        if chosen.get("lapse", 0) >= lengths["memory"]:  # comeback has a lapse and needs no memory
            lengths["memory"] = 3 * chosen["lapse"]
        windows = cls(**lengths | chosen)
        if windows.memory <= windows.lapse:
            raise HabitusError(
                f"The memory ({format_days(windows.memory / DAY)}) must be longer than the "
                f"lapse ({format_days(windows.lapse / DAY)})."
            )
        return windows

    def summary(self) -> dict[str, str]:
        return {name: format_days(length / DAY) for name, length in asdict(self).items()}

    def last_cutoff(self, span: Span) -> int:
        """The last whose label window the log covers. A log of dates covers all its last day."""
        has_dates = span.first % DAY == 0 and span.last % DAY == 0
        end = span.last + (DAY if has_dates else 1 + round(SLACK * self.horizon))
        return end - self.horizon

    def default_cutoff(self, span: Span) -> int:
        """The last round one that no gap spoils, if there is one."""
        last = self.last_cutoff(span) // _unit(self.horizon) * _unit(self.horizon)
        return next(iter(self.usable_cutoffs(span, last)), last)

    def usable_cutoffs(self, span: Span, latest: int) -> list[int]:
        """A horizon apart, latest first."""
        cutoffs = (latest - step * self.horizon for step in range(MAX_STEPS_BACK))
        return [c for c in cutoffs if c > span.first and not self.spoiling_gap(span, c)]

    def gap_before(self, span: Span, cutoff: int) -> Gap | None:
        """One that makes everyone look lapsed at the cutoff."""
        around = (gap for gap in span.gaps if gap.start + 1 < cutoff <= gap.stop)
        return span.gap_in(cutoff - self.horizon, cutoff, MAX_GAP_BEFORE) or next(around, None)

    def spoiling_gap(self, span: Span, cutoff: int) -> Gap | None:
        """One in the label window, or just before it."""
        inside = span.gap_in(cutoff, cutoff + self.horizon, MAX_GAP_IN_WINDOW)
        return inside or self.gap_before(span, cutoff)

    def check_closed(self, span: Span, cutoff: int) -> None:
        window = f"The {format_days(self.horizon / DAY)} from {format_instant(cutoff)}"
        remedy = f"The last usable cutoff is --at {format_instant(self.default_cutoff(span))}."
        if cutoff > self.last_cutoff(span):
            raise HabitusError(
                f"{window} run past the log's end, {format_instant(span.last)}. {remedy}"
            )
        if gap := self.spoiling_gap(span, cutoff):
            raise HabitusError(f"{window} cannot be tested on, because of {gap}. {remedy}")


def _unit(length: float) -> int:
    return next((unit for unit in (DAY, DAY // 24, 60_000_000, 1_000_000) if length >= unit), 1)


def rounded(length: float) -> int:
    return max(1, round(length / _unit(length)) * _unit(length))

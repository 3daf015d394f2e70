"""How often, how lately and how regularly users are active, and how that is changing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from habitus.prediction.features.counts import (
    FREQUENCY,
    RECENCY,
    TENURE,
    VALUE,
    VARIETY,
    VOLUME,
    CountFeatures,
    use_of,
)
from habitus.prediction.features.events import Events
from habitus.prediction.features.named import Features, Topic

TIME_SCALES = np.array([1 / 16, 1 / 4, 1, 3, 10])  # of the decays, in horizons
RANK_SCALES = (2, 10)  # of the decays that go by events, and not by time
YEAR = 364  # in whole weeks

TREND = Topic("Trend", "lately {trend:percent} as active as usual")
SEASON = Topic("The same time last year", "{visits:visit} at this time last year", is_watched=False)
SIZE = Topic(
    "Size of a visit",
    "{last_events:event} in the last visit; usually {events:about}",
    otherwise="events in a usual visit: {events:about}",
)


def visit_length(horizon: float) -> float:
    """A visit is a user's events within one day; or for a short horizon, within an eighth of it."""
    return min(1, horizon / 8)


class Visits(NamedTuple):
    last: Events  # the last event of each
    events: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, events: Events, horizon: float) -> "Visits":
        is_last = events.ends_run(np.ceil(events.ages / visit_length(horizon)))
        bounds = np.append(0, np.flatnonzero(is_last) + 1)
        values = np.add.reduceat(events.amounts, bounds[:-1], dtype=float)
        return cls(events.where(is_last), np.diff(bounds), values)

    def tenure(self) -> np.ndarray:
        return self.last.reduce(np.maximum, self.last.ages)

    def rates(self, horizon: float, weights: np.ndarray | int = 1) -> np.ndarray:
        """[users, time scales]: decayed sums, as amounts per horizon."""
        ages = self.last.ages / horizon
        sums = [self.last.total(weights * np.exp(-ages / scale)) for scale in TIME_SCALES]
        # Divided by the time for which the user has been there, so a newcomer's is not too low.
        exposure = -np.expm1(-(np.nan_to_num(self.tenure())[:, None] / horizon + 1) / TIME_SCALES)
        return np.column_stack(sums) / (TIME_SCALES * exposure)


def activity_rates(active: Events, counts: CountFeatures) -> Features:
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        return Features.join([*_of_visits(active, counts), *_of_events(active, counts)])


def visit_counts(visits: Visits) -> Features:
    tenure, last = visits.tenure(), visits.last
    lifetime = tenure - last.newest(last.ages)
    return Features.join([FREQUENCY(visits=last.total()), TENURE(tenure=tenure, lifetime=lifetime)])


def visit_summary(features: Features, horizon: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From those, buy till you die's x, t and T, in horizons. No visit is taken for a first one."""
    t, tenure = (
        np.nan_to_num(features.column(TENURE, key)) / horizon for key in ("lifetime", "tenure")
    )
    return (features.column(FREQUENCY, "visits") - 1).clip(0), t, tenure


def _of_visits(active: Events, counts: CountFeatures) -> Iterator[Features]:
    horizon, visits = counts.horizon, Visits.of(active, counts.horizon)
    last, rates, tenure = visits.last, visits.rates(horizon), visits.tenure()
    count, recency = last.total(), last.newest(last.ages)
    gaps, has_gap = last.gaps(last.ages), ~last.ends_run()
    gap = last.total(gaps) / last.total(has_gap)
    deviation = np.sqrt((last.total(gaps**2) / last.total(has_gap) - gap**2).clip(0))
    yield RECENCY(
        recency=recency,
        gap=gap,
        overdue=recency / gap,
        # How many of the user's own gaps were this long, and how many of those ended in time.
        longer=(longer := last.total(gaps >= recency[last.segment_ids])),
        ended=(longer - last.total(gaps >= recency[last.segment_ids] + horizon)) / longer,
    )
    earlier = np.column_stack([last.newest(last.ages, skipped) for skipped in (1, 2, 4, 9)])
    periods = last.ends_run(np.floor(last.ages / horizon))
    regular = [last.total(periods & (last.ages < n * horizon)) for n in (3, 6, 12)]
    yield FREQUENCY(
        rate=rates,
        ages=earlier,
        last_gap=earlier[:, 0] - recency,
        irregularity=deviation / gap,
        periods=np.column_stack(regular) / np.minimum(tenure[:, None] // horizon + 1, (3, 6, 12)),
    )
    yield visit_counts(visits)
    events = visits.rates(horizon, visits.events)
    yield VOLUME(rate=events)
    yield TREND(
        trend=rates[:, 2] / rates[:, 4],
        fast=rates[:, :2] / rates[:, 2:4],
        events=events[:, 1] / events[:, 3],
    )
    yield SIZE(last_events=last.newest(visits.events), events=last.total(visits.events) / count)
    period = YEAR * np.ceil(horizon / YEAR)
    a_year_ago = last.total((period - horizon < last.ages) & (last.ages <= period))
    yield SEASON(visits=np.where(tenure > period - horizon, a_year_ago, np.nan))
    if counts.has_value:
        yield VALUE(
            rate=visits.rates(horizon, visits.values),
            per_visit=last.total(visits.values) / count,
            last_visit=last.newest(visits.values),
            largest=active.reduce(np.fmax, active.values),
            least=active.reduce(np.fmin, active.values),
        )


def _of_events(active: Events, counts: CountFeatures) -> Iterator[Features]:
    """What the newest few events were, however long ago."""
    recent = active.where(active.ranks < 5 * max(RANK_SCALES))
    ages, weights = recent.ages, [np.exp(-recent.ranks / scale) for scale in RANK_SCALES]
    gaps, has_gap = recent.gaps(ages), ~recent.ends_run()
    pace = np.exp(recent.total(np.log(gaps.clip(0) + 1e-5) * has_gap) / recent.total(has_gap))
    yield SIZE(pace=pace, last_pause=recent.newest(ages, 1) - recent.newest(ages))
    items = recent.codes("item")
    yield VARIETY(novelty=recent.total(recent.is_last_of(items)) / recent.total())
    subjects, columns = counts.subjects["event_type"], counts.columns(recent, "event_type")

    def by_type(values: np.ndarray | int) -> np.ndarray:
        return np.stack([recent.sums(columns, len(subjects), w * values) for w in weights], axis=2)

    fractions = by_type(1) / np.column_stack([recent.total(w) for w in weights])[:, None]
    values = by_type(recent.amounts) / by_type(~np.isnan(recent.values))
    for index, subject in enumerate(subjects):
        yield use_of(subject)(fraction=fractions[:, index])
        if counts.has_value:
            phrase = "{subject}: the latest values are about {value_0:about}"
            yield Topic(f"Value of {subject}", phrase, subject)(value=values[:, index])

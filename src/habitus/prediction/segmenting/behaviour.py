"""What segments are made from: how active each user is, and what their events are about."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from habitus.instants import DAY
from habitus.prediction.features.counts import (
    FREQUENCY,
    MAX_NAMES,
    RECENCY,
    TENURE,
    VALUE,
    CountFeatures,
)
from habitus.prediction.features.events import Events
from habitus.prediction.features.named import Feature, Features
from habitus.prediction.features.rates import SIZE, activity_rates, visit_length
from habitus.store.store import Store
from habitus.tasks.activity import Activity

PERIODS = 12  # in the lookback. One stands in for a horizon, which would vary with the users
MEASURES = {
    "visits": Feature(FREQUENCY, "visits"),
    "recency": Feature(RECENCY, "recency"),
    "tenure": Feature(TENURE, "tenure"),
    "size": Feature(SIZE, "events"),
    "value": Feature(VALUE, "per_visit"),
}
TIMES = {
    "hour": [f"{hour:02}:00 to {hour + 3:02}:00 UTC" for hour in range(0, 24, 3)],
    "day": ["weekdays", "weekends"],
}
FIELDS = ("item", "category", "action", "source", *TIMES)


class Behaviour(NamedTuple):
    """Of some users. Alternate visits are counted apart, to tell a habit from chance."""

    measures: dict[str, np.ndarray]  # NaN for a user with no visit
    # For each field, the events of even visits and of odd ones: sparse [users, names].
    halves: dict[str, tuple[sparse.csr_array, sparse.csr_array]]

    @classmethod
    def of(cls, events: Events, activity: Activity, lookback: int) -> "Behaviour":
        store, active = events.store, events.where(activity.is_active(events.rows))
        no_names: dict[str, list[list[str]]] = {field: [] for field in MAX_NAMES}
        counts = CountFeatures(store, no_names, max(1, lookback // PERIODS), store.has("value"))
        rates = activity_rates(active, counts)
        if not counts.has_value:
            rates = Features.join([rates, VALUE(per_visit=np.full(events.size, np.nan))])
        is_last = active.ends_run(np.ceil(active.ages / visit_length(counts.horizon)))
        is_odd = active.where(is_last).ranks[np.cumsum(is_last) - is_last] % 2 == 1
        even, odd = active.where(~is_odd), active.where(is_odd)
        return cls(
            {name: rates.column(*feature) for name, feature in MEASURES.items()},
            {field: (_count(even, field), _count(odd, field)) for field in FIELDS},
        )

    @classmethod
    def stack(cls, parts: Sequence["Behaviour"]) -> "Behaviour":
        def half(field: str, which: int) -> sparse.csr_array:
            return sparse.vstack([part.halves[field][which] for part in parts], "csr")

        return cls(
            {name: np.concatenate([part.measures[name] for part in parts]) for name in MEASURES},
            {field: (half(field, 0), half(field, 1)) for field in FIELDS},
        )

    @property
    def visits(self) -> np.ndarray:
        return self.measures["visits"]

    def counts(self, field: str) -> sparse.csr_array:
        even, odd = self.halves[field]
        return even + odd


def names_of(store: Store, field: str) -> pa.Array:
    return pa.array(TIMES[field]) if field in TIMES else store.names(field)


def fractions(counts: sparse.csr_array) -> sparse.csr_array:
    """Each row over its sum."""
    return sparse.diags_array(1 / counts.sum(axis=1).clip(1)) @ counts


def _count(events: Events, field: str) -> sparse.csr_array:
    if field == "hour":
        columns = events.times % DAY * len(TIMES["hour"]) // DAY
    elif field == "day":
        columns = events.is_weekend.astype(int)
    else:
        columns = events.codes(field) - 1
    is_named = columns >= 0
    cells = events.segment_ids[is_named], columns[is_named]
    shape = events.size, len(names_of(events.store, field))
    return sparse.csr_array((np.ones(is_named.sum()), cells), shape)

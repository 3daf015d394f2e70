"""What an analyst would make of a log's further columns. A column is known only by its type."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from habitus.history.screening import usable_fields
from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.prediction.features.counts import CountFeatures, name_of
from habitus.prediction.features.events import Events
from habitus.prediction.features.named import Feature, Features, Topic
from habitus.prediction.fitted import Fitted
from habitus.ranges import starts_run
from habitus.schema import Field, further_field
from habitus.store.parts import index_in
from habitus.store.store import Store

SAMPLED_EVENTS, MAX_LEVELS, MAX_EVENT_TYPES = 1 << 17, 2000, 4
MIN_USERS = 5  # of a level. Fewer teach nothing, and a saved predictor would hold their own words
QUANTILES = 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99
SCALES = 1, 3, 10  # of the decays that go by moments
NOT_A_WORD = r"[^\pL\pN\pM]+"


class Column(Fitted):
    """A further column, and all that its features take from other users' events."""

    field: Field
    is_always_filled: bool = False
    is_of_item: bool = False  # whether only the events with a task's item count
    levels: tuple[str, ...] = ()  # of a category, or the words of a text; the commonest first
    quantiles: tuple[float, ...] = ()  # of a number or a date
    event_types: tuple[list[str], ...] = ()  # the commonest that hold a number, if several do

    @classmethod
    def of(cls, field: Field, events: Events) -> Self:
        column, store = cls(field=further_field(field.title, field.type)), events.store
        is_filled = column.is_filled(cells := column.cells(events))
        filled, cells = events.where(is_filled), cells[is_filled]
        column.is_always_filled = bool(is_filled.all())
        if column.is_numeric:
            known = cells if len(cells) else [0]
            column.quantiles = tuple(np.quantile(known, QUANTILES, method="lower").tolist())
            codes, counts = np.unique(filled.codes("event_type"), return_counts=True)
            codes = codes[np.argsort(-counts, kind="stable")[: MAX_EVENT_TYPES * (len(codes) > 1)]]
            column.event_types = tuple(name_of(store, "event_type", c) for c in codes.tolist())
        else:
            owners, levels = _levels_in(field, store, cells)
            pairs = pa.table({"level": levels, "user": filled.segment_ids[owners]})
            reach = pairs.group_by("level").aggregate([("user", "count_distinct")])
            reach = reach.rename_columns(["level", "users"]).filter(pc.field("users") >= MIN_USERS)
            reach = reach.sort_by([("users", "descending"), ("level", "ascending")])
            column.levels = tuple(reach["level"][:MAX_LEVELS].to_pylist())
        return column

    @property
    def is_numeric(self) -> bool:
        return self.field.type in ("number", "time")

    def subject(self, level: str = "") -> str:
        """For a phrase."""
        level = f"with {level!r}" if level and self.field.type == "text" else level
        return " ".join(filter(None, (self.field.title, level, "of this item" * self.is_of_item)))

    def with_levels(self, indices: Sequence[int] | np.ndarray) -> Self:
        return self.model_copy(update={"levels": tuple(self.levels[i] for i in indices)})

    def cells(self, events: Events) -> np.ndarray:
        """Each event's number, or NaN; or its code, or 0."""
        if self.is_numeric:
            return events.store.numbers(self.field, events.rows)
        return events.store.column(self.field.name)[events.rows]

    def is_filled(self, cells: np.ndarray) -> np.ndarray:
        return ~np.isnan(cells) if self.is_numeric else cells > 0

    def marks(self, store: Store, codes: np.ndarray) -> sparse.csr_array:
        """[codes, levels]: the level that each stands for, or the words that it has."""
        distinct = np.flatnonzero(is_present := np.bincount(codes) > 0)
        owners, levels = _levels_in(self.field, store, distinct)
        columns = index_in(levels, pa.array(self.levels, levels.type))
        cells = owners[columns >= 0], columns[columns >= 0]
        shape = len(distinct), len(self.levels)
        marks = sparse.csr_array((np.ones(len(cells[0]), bool), cells), shape).astype(float)
        return marks[is_present.cumsum()[codes] - 1]

    def squeezed(self, numbers: np.ndarray) -> np.ndarray:
        """About zero, in a usual spread, and with the outliers drawn in."""
        q = self.quantiles
        unit = next((spread for n in (2, 1, 0) if (spread := q[-1 - n] - q[n]) > 0), 1)
        return np.arcsinh((numbers - q[3]) / unit)


def usable_columns(store: Store, cutoff: int) -> list[Column]:
    """Each with all the levels that are worth a look."""
    if not store.schema.further or not (fields := usable_fields(store, cutoff)):
        return []
    history = HistoryWindow.before(store, cutoff)
    rows = history.sample_rows(SAMPLED_EVENTS)
    return [Column.of(field, Events(history, rows, store.users_of(rows))) for field in fields]


def _levels_in(field: Field, store: Store, codes: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    """The levels or words of some codes above 0, after the index of the code that has each."""
    names = store.names(field.name).take(codes - 1)
    if field.type != "text":
        return np.arange(len(codes)), names
    texts = pc.split_pattern_regex(pc.utf8_lower(names), NOT_A_WORD)
    is_word = pc.not_equal(words := texts.flatten(), "")
    return pc.list_parent_indices(texts).filter(is_word).to_numpy(), words.filter(is_word)


@dataclass(frozen=True)
class Weighings:
    """Ways to sum or average over each user's events, as sparse matrices [users, events]."""

    events: Events
    horizon: float  # in days

    @cached_property
    def moments(self) -> np.ndarray:
        """From 0 at each user's newest. Events of one time, as in a basket, have no order."""
        events = self.events
        moments = np.cumsum(starts_run(events.segment_ids, events.times))
        return events.newest(moments)[events.segment_ids] - moments

    @cached_property
    def latest(self) -> sparse.csr_array:
        return self.means(self.moments == 0)

    @cached_property
    def recent(self) -> sparse.csr_array:
        """Over the horizon up to the user's newest."""
        ages = self.events.ages
        since = ages - self.events.newest(ages)[self.events.segment_ids]
        return self.means(since < self.horizon)

    @cached_property
    def overall(self) -> sparse.csr_array:
        return self.means(np.ones(len(self.events.rows)))

    def decayed(self, scale: float) -> sparse.csr_array:
        return self.means(np.exp(-self.moments / scale))

    def within(self, horizons: float) -> sparse.csr_array:
        return self.sums(self.events.ages <= horizons * self.horizon)

    def means(self, weights: np.ndarray) -> sparse.csr_array:
        totals = self.events.total(weights)[self.events.segment_ids]
        return self.sums(weights / np.where(totals, totals, 1))

    def sums(self, weights: np.ndarray) -> sparse.csr_array:
        events, kept = self.events, np.flatnonzero(weights)
        ends = np.bincount(events.segment_ids[kept], minlength=events.size).cumsum()
        parts = weights[kept].astype(float), kept, np.append(0, ends)
        return sparse.csr_array(parts, (events.size, len(weights)))


def further_features(columns: Sequence[Column], horizon: int, events: Events) -> Features:
    return Features.join(_of_column(column, horizon, events) for column in columns)


def _of_column(column: Column, horizon: int, events: Events) -> Features:
    is_filled = column.is_filled(cells := column.cells(events))
    weighings = Weighings(events.where(is_filled), horizon / DAY)
    of_type = _of_numbers if column.is_numeric else _of_levels
    title, filled = column.subject(), weighings.events
    presence = Topic(
        f"Events with {title}",
        "{subject} is filled in {lately:event} of the last {horizon}; in {fraction:percent} of all",
        title,
    )
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        parts = list(of_type(column, weighings, cells[is_filled]))
        # Where every event has it, these would only repeat the counts under its name.
        if not column.is_always_filled:
            parts.append(presence(
                lately=filled.total(filled.ages <= weighings.horizon),
                fraction=filled.total() / events.total(),
                age=filled.newest(filled.ages),
                since=events.newest(events.ages) - filled.newest(filled.ages),
            ))  # fmt: skip
    return Features.join(parts)


def _of_numbers(column: Column, weighings: Weighings, cells: np.ndarray) -> Iterator[Features]:
    events, title, numbers = weighings.events, column.subject(), cells.astype(float)
    squeezed = column.squeezed(numbers)

    def mean(weights: sparse.csr_array, values: np.ndarray) -> np.ndarray:
        return np.where(np.diff(weights.indptr), weights @ values, np.nan)

    def extremes(among: np.ndarray) -> np.ndarray:
        own, values = events.where(among), squeezed[among]
        return np.column_stack([own.reduce(extreme, values) for extreme in (np.fmin, np.fmax)])

    decays = [weighings.decayed(scale) for scale in SCALES]
    usual = [weighings.latest, *decays, weighings.recent, weighings.overall]
    means = np.column_stack([mean(weights, squeezed) for weights in usual])
    latest, lately = mean(weighings.latest, numbers), events.ages <= weighings.horizon
    subject = "{subject}" + ", in days before its event," * (column.field.type == "time")
    # What a phrase quotes does not depend on when the user was last there.
    averages = "{recent:number} on average in their latest {horizon}; {mean:number} overall"
    topic = Topic(
        title,
        f"latest {subject} was {{latest:number}}; {averages}",
        title,
        otherwise=f"{subject} was {averages}",
        is_watched=column.field.type == "number" or None,
    )
    yield topic(
        latest=latest,
        recent=mean(weighings.recent, numbers),
        mean=mean(weighings.overall, numbers),
        squeezed=means,
        extreme=np.hstack([extremes(np.ones(len(numbers), bool)), extremes(lately)]),
        deviation=np.sqrt((mean(weighings.overall, squeezed**2) - means[:, -1] ** 2).clip(0)),
        change=means[:, 0] - mean(weighings.means(weighings.moments == 1), squeezed),
        trend=means[:, 1:3] - means[:, -1:],
    )
    if column.field.type == "time":
        since = Topic(
            f"Time since {title}", "days since the latest {subject}: {days:number}", title
        )
        yield since(days=latest + events.newest(events.ages))
        return
    totals = Topic(
        f"Total {title}",
        "total {subject} of {total_0:number} in the last {horizon}; {total_2:number} in all",
        title,
        otherwise="total {subject} of {total_2:number} in all",
    )
    yield totals(total=np.column_stack([weighings.within(n) @ numbers for n in (1, 3, np.inf)]))
    counts = CountFeatures(events.store, {"event_type": list(column.event_types)}, 0, False)
    types = counts.columns(events, "event_type")
    for index, subject in enumerate(counts.subjects["event_type"]):
        own = Weighings(events.where(types == index), weighings.horizon)
        found = [mean(own.decayed(scale), numbers[types == index]) for scale in SCALES]
        name = column.subject(f"in {subject}")
        topic = Topic(name, "{subject}: the latest are about {mean_0:about}", name)
        yield topic(mean=np.column_stack(found))


def _of_levels(column: Column, weighings: Weighings, codes: np.ndarray) -> Iterator[Features]:
    events, title, width = weighings.events, column.subject(), len(column.levels)
    marks, is_text = column.marks(events.store, codes), column.field.type == "text"
    latest, decayed, recent, fraction, lately, count = (
        (weights @ marks).toarray()
        for weights in (
            weighings.latest, weighings.decayed(SCALES[1]), weighings.recent, weighings.overall,
            weighings.within(1), weighings.within(np.inf),
        )
    )  # fmt: skip
    rows, levels = marks.tocoo().coords
    marked = Events(events.history, events.rows[rows], events.segment_ids[rows])
    ages = marked.minima(levels, width, marked.ages)
    if not is_text:
        phrase, other = "latest {subject} was {level}", "latest {subject} was none that matters"
        topic = Topic(f"Latest {title}", phrase, title, other, is_watched=True)
        yield Features.of(latest, [Feature(topic, level) for level in column.levels])
    for index, level in enumerate(column.levels):
        subject = column.subject(level)
        topic = Topic(
            subject,
            "{subject}: {recent:percent} of events in their latest {horizon}; "
            "{fraction:percent} of all",
            subject,
            absent="{subject}: no events so far",
            otherwise="{subject}: {fraction:percent} of all their events",
        )
        yield topic(
            recent=recent[:, index], fraction=fraction[:, index], decayed=decayed[:, index],
            lately=lately[:, index], count=count[:, index], age=ages[:, index],
            **({"latest": latest[:, index]} if is_text else {}),
        )  # fmt: skip

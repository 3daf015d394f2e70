"""What a segmentation found, as plain data. It names no user."""

from typing import TypedDict

from habitus.prediction.segmenting.typical_items import TypicalItem


class Segment(TypedDict):
    """One segment. `churn` is the mean probability among its `active` users, and `spend` the mean
    among all of them. Each is None where it is not predicted."""

    segment: int
    name: str
    users: int
    fraction: float
    traits: list[str]
    items: list[TypicalItem]
    active: int | None
    churn: float | None
    spend: float | None


class Moves(TypedDict):
    """Who changed segment since an earlier cutoff. `counts[a][b]` users went from segment `a + 1`
    to `b + 1`, and `new[b]` have joined `b + 1` with no earlier event."""

    since: str
    moved: int
    stayed: int
    counts: list[list[int]]
    new: list[int]


class SegmentationResults(TypedDict):
    """The segments at the cutoff `at`. They were fitted at `until`. `clusters` is how many
    separate groups the users formed then; any further segments are tiers within those."""

    at: str
    until: str
    lookback: str
    model: str | None
    users: int
    clusters: int
    segments: list[Segment]
    questions: dict[str, str]
    moves: Moves | None
    notes: list[str]

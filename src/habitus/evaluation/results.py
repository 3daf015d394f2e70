"""The shape of an evaluation's results. Each is a plain dictionary, ready for JSON."""

from typing import NotRequired, TypedDict

# One fit's `task`, `features` (the name of the set), `seed` and test `rows`, and then its metrics.
type MetricsRow = dict[str, str | float | None]


class Estimate(TypedDict):
    """With its 95% interval, and the two-sided p-value of its being zero."""

    value: float | None
    low: float | None
    high: float | None
    p: float | None


class SetResult(TypedDict):
    """How one set of features did, as a mean over the seeds."""

    estimate: Estimate  # of the headline metric
    gain: Estimate  # over the baseline
    metrics: dict[str, float]
    recall: NotRequired[list[float]]  # the gain curve
    calibration: NotRequired[list[list[float]]]  # each bin's mean score, and its mean label


class Verdict(TypedDict):
    """What one source's vectors do when added to the baseline, and alone."""

    source: str
    verdict: str
    features: str
    gain: Estimate
    alone: str
    alone_gain: Estimate


class TaskResult(TypedDict):
    task: str
    question: str
    metric: str  # the headline metric
    split: str  # "time" or "user"
    train_cutoff: str
    test_cutoff: str
    train_rows: int
    negatives_sampled: bool
    test_rows: int
    positives: int | None
    baseline: str  # the name of the set that the user has without vectors
    verdicts: list[Verdict]
    sets: dict[str, SetResult]
    ab_test: dict[str, object]
    shown_metrics: list[str]
    gain_fractions: list[float]
    by_label_count: dict[str, list[tuple[int, float]]]
    by_history: list[dict[str, object]]


class Results(TypedDict):
    """All that the report shows."""

    at: str
    windows: dict[str, str]
    actions: list[str]
    head: str
    seeds: int
    top: int
    most_users: int
    log: dict[str, object]
    simulated: bool
    as_papers: bool  # from `compare`
    tasks: list[TaskResult]
    models: dict[str, dict[str, object]]
    user_map: dict[str, object] | None

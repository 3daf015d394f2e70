"""The shape of a backtest's results. Each is a plain dictionary, ready for JSON."""

from typing import Literal, TypedDict

from habitus.evaluation.results import Estimate

TOP = 0.1  # the part of the list that the headline is about
# An amount, such as spend, has shares that the top of a list can hold. Another number has none.
type Outcome = Literal["yes or no", "amount", "number", "class"]


class Comparison(TypedDict):
    """One measure of the predictor and of the simple rule, over all the cutoffs."""

    predictor: Estimate
    rule: Estimate
    lead: Estimate  # the first, less the second


class CutoffResult(TypedDict):
    at: str
    rows: int
    predicted_total: float | None  # None for classes, as the next two are
    rule_total: float | None
    real_total: float | None
    interval_held: float | None  # the fraction of real numbers that were in their 80% interval
    measure: dict[str, float | None]  # of "predictor" and "rule"
    metric: dict[str, float | None]


class TopUser(TypedDict):
    user: str
    score: float
    predicted_class: str | None
    outcome: float | str  # a number, or the name of a class
    reasons: list[str]


class Money(TypedDict):
    """Sums of the log's `value` over the users whose label was yes, as means over the cutoffs."""

    is_usual: bool  # what they usually spent in a horizon; otherwise, what they spent in this one
    total: float
    in_top: dict[str, float]  # by the "predictor", the "rule", and the score times usual "value"


class TaskBacktest(TypedDict):
    task: str
    question: str
    outcome: Outcome
    positives: str  # in words: "those who left"
    rule: str  # in words: "sorting by last visit"
    headline: list[str]
    verdict: str  # against the rule: "better", "worse", "level" or "too little data"
    # "top_share": how much of the outcome the top tenth held; else "rmse" or "accuracy".
    measure_name: str
    measure: Comparison
    chance: float  # that measure with no knowledge of the user
    perfect: float | None  # the top share of a list sorted by the outcome itself
    # Where most labels are yes, the share of the noes in the bottom tenth, by the same two lists.
    bottom_share: dict[str, float] | None
    metric_name: str  # "auc", "d2" or "r2"
    metric: Comparison
    pretraining: Estimate | None  # what the pre-trained forecast added to the metric
    uses_vectors: bool
    calibration_error: float | None
    interval_held: float | None
    cutoffs: list[CutoffResult]  # earliest first
    drivers: dict[str, float]  # at the latest cutoff, as the next is
    top_users: list[TopUser]
    money: Money | None
    gain_fractions: list[float]
    gains: dict[str, list[float]]  # of "predictor", "rule" and "perfect", if there are shares
    calibration: list[list[float]]  # each bin's mean score, and its mean label


class CohortResult(TypedDict):
    """Some users' lists: the "predictor"'s, and those of the rivals "popular" and "favourites"."""

    eligible: int  # summed over the cutoffs, as the next is
    rows: int  # how many of those were scored
    # For each list: "ndcg", "recall", "hit_rate", "repeat_recall" and "discovery_recall".
    measures: dict[str, dict[str, Estimate]]
    leads: dict[str, dict[str, Estimate]]  # for each rival, the predictor's measures less its own
    verdicts: dict[str, str]  # against each rival, by NDCG


class ListCutoff(TypedDict):
    at: str
    eligible: int  # of the users with a history
    rows: int
    without_history: int
    items: int  # that had been used by then
    ndcg: dict[str, float | None]


class ExampleItem(TypedDict):
    item: str
    used: bool
    reason: str


class ExampleList(TypedDict):
    user: str
    items: list[ExampleItem]


class ListBacktest(TypedDict):
    """Of `next` or `next-new`. All but `without_history` is about the users with a history."""

    task: str
    question: str
    outcome: Literal["list"]
    top: int
    headline: list[str]
    verdict: str  # the worst of those against the rivals
    with_history: CohortResult
    without_history: CohortResult | None
    coverage: dict[str, float]  # the fraction of the items that are in some user's list
    listed_repeats: dict[str, float]  # the fraction of the lists' items that their user had had
    used_repeats: float  # the same, of what was used
    used_unseen: float  # and the fraction of that which nobody had had
    cutoffs: list[ListCutoff]  # earliest first
    examples: list[ExampleList]


class BacktestResults(TypedDict):
    """All that the report shows."""

    windows: dict[str, str]
    log: dict[str, object]
    simulated: bool
    notes: list[str]  # why there are fewer cutoffs than were asked for
    tasks: list[TaskBacktest | ListBacktest]

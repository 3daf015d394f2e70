"""What a task's trials show: the figures, intervals and curves of its report."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from habitus.evaluation import bootstrap
from habitus.evaluation.analysis import MIN_TO_TEST, outside_commonest
from habitus.evaluation.backtesting.headlines import headline, positives_in_words
from habitus.evaluation.backtesting.money import money_at_stake
from habitus.evaluation.backtesting.results import (
    TOP,
    Comparison,
    CutoffResult,
    Outcome,
    TaskBacktest,
)
from habitus.evaluation.backtesting.trials import Trial
from habitus.evaluation.bootstrap import Statistic
from habitus.evaluation.metrics import Ranking, calibration_bins, calibration_error, measure
from habitus.evaluation.results import Estimate, MetricsRow
from habitus.instants import format_instant
from habitus.prediction.ensemble.links import Link
from habitus.prediction.summaries import summarise
from habitus.tasks.amounts import AmountTask

STEPS, TOP_N = 100, 100  # of a gain curve; the N of hits in the top N
GAIN_FRACTIONS = np.linspace(0, 1, STEPS + 1)
MAX_GROUPS = 20_000  # more users than this are resampled in so many groups
NAMES: dict[Outcome, tuple[str, str]] = {  # of the headline's measure, and of the metric
    "yes or no": ("top_share", "auc"),
    "amount": ("top_share", "d2"),
    "number": ("rmse", "r2"),
    "class": ("accuracy", "auc"),
}
type Scorer = Callable[[Trial], np.ndarray]
SCORERS: dict[str, Scorer] = {"predictor": lambda t: t.scores, "rule": lambda t: t.rule.scores}


class _Draws:
    """Statistics of each trial, on its users and on resamples. A user is drawn with all their rows,
    and every statistic has the same resamples, so differences are paired."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.trials = trials
        self._users = np.unique(np.concatenate([trial.rows.users for trial in trials]))
        self._count = min(len(self._users), MAX_GROUPS)

    def of(self, name: str, scorer: Scorer) -> tuple[np.ndarray, np.ndarray]:
        """[trials] values, and [1 + resamples] of their mean, the first being its own value."""
        statistics = [self._statistic(name, trial, scorer(trial)) for trial in self.trials]
        everyone = np.ones((self._count, 1), np.float32)
        mean, weights = bootstrap.mean_of(statistics), bootstrap.resamples(self._count)
        values = np.concatenate([statistic(everyone) for statistic in statistics])
        return values, np.concatenate([mean(w) for w in chain([everyone], weights)])

    def _statistic(self, name: str, trial: Trial, scores: np.ndarray) -> Statistic:
        users = np.searchsorted(self._users, trial.rows.users) % self._count, self._count
        labels = trial.rows.labels
        match name:
            case "top_share":
                return bootstrap.top_share(*users, labels.clip(0), scores[:, 0], TOP)
            case "d2":
                return bootstrap.d2(*users, labels, scores[:, 0])
            case "accuracy":
                return bootstrap.mean_over_rows(*users, scores.argmax(axis=1) == labels)
            case "rmse":
                squares = bootstrap.mean_over_rows(*users, (scores[:, 0] - labels) ** 2)
                return lambda weights: squares(weights) ** 0.5
        return bootstrap.weighted(*users, labels, scores, trial.task.is_regression)


def analyse(trials: Sequence[Trial]) -> TaskBacktest:
    """`trials` are one task's, earliest first."""
    latest, outcome, draws = trials[-1], _outcome(trials[-1]), _Draws(trials)
    task, (measure_name, metric_name) = latest.task, NAMES[outcome]
    measures, metrics = (
        {who: draws.of(name, scorer) for who, scorer in SCORERS.items()} for name in NAMES[outcome]
    )
    pretraining = None
    if all(trial.without_forecast is not None for trial in trials):
        without = draws.of(metric_name, lambda trial: np.asarray(trial.without_forecast))[1]
        pretraining = bootstrap.estimate_first(metrics["predictor"][1] - without)
    labels = np.concatenate([trial.rows.labels for trial in trials])
    bins, measured = _calibration(trials, labels), _compare(measures)
    held = [trial.held for trial in trials if trial.held is not None]
    gains = _gains(trials) if measure_name == "top_share" else {}
    result: TaskBacktest = {
        "task": task.name,
        "question": task.describe(),
        "outcome": outcome,
        "positives": positives_in_words(task),
        "rule": f"{'sorting' if measure_name == 'top_share' else 'going'} by {latest.rule.basis}",
        "headline": [],
        "verdict": verdict(measured["lead"], outcome, labels),
        "measure_name": measure_name,
        "measure": measured,
        "chance": float(np.mean([_chance(outcome, trial.rows.labels) for trial in trials])),
        "perfect": gains["perfect"][round(TOP * STEPS)] if gains else None,
        "bottom_share": _bottom(trials) if task.is_binary and 0.5 < labels.mean() < 1 else None,
        "metric_name": metric_name,
        "metric": _compare(metrics),
        "pretraining": pretraining,
        "uses_vectors": any("learned" in trial.fitted.blocks for trial in trials),
        "calibration_error": None if task.is_regression else calibration_error(bins),
        "interval_held": float(np.concatenate(held).mean()) if held else None,
        "cutoffs": [
            _cutoff_result(trial, _at(measures, index), _at(metrics, index))
            for index, trial in enumerate(trials)
        ],
        "drivers": summarise(latest.fitted)["drivers"],
        "top_users": latest.top_users,
        "money": money_at_stake(trials),
        "gain_fractions": GAIN_FRACTIONS.round(2).tolist(),
        "gains": gains,
        "calibration": bins[:2].tolist(),
    }
    result["headline"] = headline(result)
    return result


def metrics_rows(trials: Sequence[Trial], result: TaskBacktest) -> list[MetricsRow]:
    """For each cutoff, the predictor's and the rule's."""
    rows = []
    for trial, cutoff in zip(trials, result["cutoffs"], strict=True):
        for who, scorer in SCORERS.items():
            task, labels = trial.task, trial.rows.labels
            row: MetricsRow = {"task": task.name, "at": cutoff["at"], "scores": who}
            row |= {"rows": len(labels), "auc": None}
            if np.ptp(labels):
                row |= measure(labels, scorer(trial), task.is_regression, TOP_N)
            row[result["measure_name"]] = cutoff["measure"][who]
            row[result["metric_name"]] = cutoff["metric"][who]
            row["predicted_total"] = cutoff["rule_total" if who == "rule" else "predicted_total"]
            row["real_total"] = cutoff["real_total"]
            row["interval_held"] = None if who == "rule" else cutoff["interval_held"]
            rows.append(row)
    return rows


def _outcome(trial: Trial) -> Outcome:
    if not trial.task.is_regression:
        return "yes or no" if trial.task.is_binary else "class"
    is_amount = isinstance(trial.task, AmountTask) or trial.fitted.blends[0].link is Link.LOG
    return "amount" if is_amount else "number"


def _compare(found: dict[str, tuple[np.ndarray, np.ndarray]]) -> Comparison:
    own, rule = found["predictor"][1], found["rule"][1]
    estimates = [bootstrap.estimate_first(values) for values in (own, rule, own - rule)]
    return {"predictor": estimates[0], "rule": estimates[1], "lead": estimates[2]}


def _at(found: dict[str, tuple[np.ndarray, np.ndarray]], index: int) -> dict[str, float | None]:
    values = {who: float(each[index]) for who, (each, _) in found.items()}
    return {who: value if np.isfinite(value) else None for who, value in values.items()}


def verdict(lead: Estimate, outcome: Outcome, labels: np.ndarray) -> str:
    if lead["low"] is None or lead["high"] is None or outside_commonest(labels) < MIN_TO_TEST:
        return "too little data"
    if lead["low"] <= 0 <= lead["high"]:
        return "level"
    return "better" if (lead["low"] > 0) != (outcome == "number") else "worse"


def _chance(outcome: Outcome, labels: np.ndarray) -> float:
    if outcome == "class":
        return 1 - outside_commonest(labels) / len(labels)
    return float(labels.std()) if outcome == "number" else TOP


def _cutoff_result(
    trial: Trial, measures: dict[str, float | None], metrics: dict[str, float | None]
) -> CutoffResult:
    predicted, rule, real = (
        float(numbers.sum()) if trial.scores.shape[1] == 1 else None
        for numbers in (trial.scores, trial.rule.scores, trial.rows.labels)
    )
    return {
        "at": format_instant(trial.task.context.cutoff),
        "rows": len(trial.rows),
        "predicted_total": predicted,
        "rule_total": rule,
        "real_total": real,
        "interval_held": None if trial.held is None else float(trial.held.mean()),
        "measure": measures,
        "metric": metrics,
    }


def _gains(trials: Sequence[Trial]) -> dict[str, list[float]]:
    """The mean curve of the cutoffs that have any positives."""
    gains = {}
    for who, scorer in (SCORERS | {"perfect": lambda t: t.rows.labels[:, None]}).items():
        rankings = [Ranking(trial.rows.labels.clip(0), scorer(trial)[:, 0]) for trial in trials]
        if curves := [each.recall_in(GAIN_FRACTIONS) for each in rankings if each.positives]:
            gains[who] = np.mean(curves, axis=0).round(4).tolist()
    return gains


def _bottom(trials: Sequence[Trial]) -> dict[str, float]:
    shares = {}
    for who, scorer in SCORERS.items():
        rankings = [Ranking(1 - trial.rows.labels, -scorer(trial)[:, 0]) for trial in trials]
        shares[who] = float(np.mean([each.recall_in(TOP) for each in rankings if each.positives]))
    return shares


def _calibration(trials: Sequence[Trial], labels: np.ndarray) -> np.ndarray:
    """For classes, that of the likeliest."""
    if trials[0].scores.shape[1] > 1:  # and each cutoff has the classes that were known by then
        labels = 1.0 * (np.concatenate([t.scores.argmax(axis=1) for t in trials]) == labels)
    return calibration_bins(labels, np.concatenate([t.scores.max(axis=1) for t in trials]))

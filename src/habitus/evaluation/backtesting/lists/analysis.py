"""What the trials of a task of lists show: means over users and cutoffs, and their intervals."""

from collections.abc import Sequence

import numpy as np

from habitus.evaluation import bootstrap
from habitus.evaluation.analysis import MIN_TO_TEST
from habitus.evaluation.backtesting.analysis import MAX_GROUPS
from habitus.evaluation.backtesting.lists.headlines import headline, question
from habitus.evaluation.backtesting.lists.trials import Cohort, ListTrial
from habitus.evaluation.backtesting.results import CohortResult, ListBacktest, ListCutoff
from habitus.evaluation.results import Estimate, MetricsRow
from habitus.instants import format_instant
from habitus.prediction.recommending.usage import split

VERDICTS = ("too little data", "worse", "level", "better")


def analyse_lists(trials: Sequence[ListTrial]) -> ListBacktest:
    """`trials` are one task's, earliest first."""
    latest, cutoffs = trials[-1], [_cutoff_result(trial) for trial in trials]
    known = _summarise([trial.known for trial in trials])
    newcomers = [trial.newcomers for trial in trials if trial.newcomers]
    result: ListBacktest = {
        "task": latest.name,
        "question": question(latest.name, latest.context, latest.known.top),
        "outcome": "list",
        "top": latest.known.top,
        "headline": [],
        "verdict": min(known["verdicts"].values(), key=VERDICTS.index),
        "with_history": known,
        "without_history": _summarise(newcomers) if newcomers else None,
        "coverage": {
            who: float(np.mean([_coverage(trial, trial.known, who) for trial in trials]))
            for who in latest.known.lists
        },
        "listed_repeats": {
            who: _mean_fraction([t.known.are_repeats(t.known.lists[who]) for t in trials])
            for who in latest.known.lists
        },
        "used_repeats": _mean_fraction([t.known.are_repeats(t.known.used) for t in trials]),
        "used_unseen": _mean_fraction([~np.isin(split(t.known.used)[1], t.items) for t in trials]),
        "cutoffs": cutoffs,
        "examples": latest.examples,
    }
    result["headline"] = headline(result)
    return result


def list_metrics_rows(trials: Sequence[ListTrial]) -> list[MetricsRow]:
    """For each cutoff, those of the users with a history, and then those of the others."""
    return [
        {
            "task": trial.name,
            "at": format_instant(trial.context.cutoff),
            "scores": who,
            "history": cohort is trial.known,
            "rows": len(cohort.users),
            "auc": None,
            "top": cohort.top,
            **{name: _mean(values) for name, values in measures.items()},
            "coverage": _coverage(trial, cohort, who),
        }
        for trial in trials
        for cohort in filter(None, (trial.known, trial.newcomers))
        for who, measures in cohort.measures.items()
    ]


def _summarise(cohorts: Sequence[Cohort]) -> CohortResult:
    """A user is drawn with all their cutoffs, and every list has the same resamples."""
    users = np.unique(np.concatenate([cohort.users for cohort in cohorts]))
    count = min(len(users), MAX_GROUPS)
    weights = np.hstack([np.ones((count, 1), np.float32), *bootstrap.resamples(count)])
    groups = [np.searchsorted(users, cohort.users) % count for cohort in cohorts]

    def draws(who: str, name: str) -> np.ndarray:
        statistics = []
        for cohort, group in zip(cohorts, groups, strict=True):
            values = cohort.measures[who][name]
            has_value = ~np.isnan(values)
            statistics.append(bootstrap.mean_over_rows(group[has_value], count, values[has_value]))
        return bootstrap.mean_of(statistics)(weights)

    found = {
        who: {name: draws(who, name) for name in measures}
        for who, measures in cohorts[0].measures.items()
    }
    leads = {
        rival: {
            name: bootstrap.estimate_first(found["predictor"][name] - its[name]) for name in its
        }
        for rival, its in found.items()
        if rival != "predictor"
    }
    return {
        "eligible": sum(cohort.eligible for cohort in cohorts),
        "rows": sum(len(cohort.users) for cohort in cohorts),
        "measures": {
            who: {name: bootstrap.estimate_first(values) for name, values in its.items()}
            for who, its in found.items()
        },
        "leads": leads,
        "verdicts": {rival: _verdict(lead["ndcg"], len(users)) for rival, lead in leads.items()},
    }


def _verdict(lead: Estimate, users: int) -> str:
    if lead["low"] is None or lead["high"] is None or users < MIN_TO_TEST:
        return "too little data"
    return "better" if lead["low"] > 0 else "worse" if lead["high"] < 0 else "level"


def _cutoff_result(trial: ListTrial) -> ListCutoff:
    known = trial.known
    return {
        "at": format_instant(trial.context.cutoff),
        "eligible": known.eligible,
        "rows": len(known.users),
        "without_history": trial.newcomers.eligible if trial.newcomers else 0,
        "items": len(trial.items),
        "ndcg": {who: _mean(measures["ndcg"]) for who, measures in known.measures.items()},
    }


def _coverage(trial: ListTrial, cohort: Cohort, who: str) -> float:
    return len(np.unique(split(cohort.lists[who])[1])) / len(trial.items)


def _mean(values: np.ndarray) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))


def _mean_fraction(marks: Sequence[np.ndarray]) -> float:
    return float(np.mean([each.sum() / max(1, len(each)) for each in marks]))

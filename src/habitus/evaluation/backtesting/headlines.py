"""A task's result in a few sentences, for someone who will not read the rest."""

from habitus.evaluation.backtesting.results import TOP, TaskBacktest
from habitus.evaluation.report.tables import amount, percent
from habitus.tasks.amounts import AmountTask
from habitus.tasks.base import Task
from habitus.tasks.churn import Churn, Comeback
from habitus.tasks.given import GivenTask
from habitus.tasks.items import Adopt, Return, Use


def positives_in_words(task: Task) -> str:
    """What a part of the list holds a share of."""
    match task:
        case Churn():
            return "those who left"
        case Comeback():
            return "those who came back"
        case Adopt():
            return task.target.reworded("those who adopted the item")
        case Return():
            return task.target.reworded("those who returned to the item")
        case Use():
            return task.target.reworded("those who used the item")
        case AmountTask():
            return f"all {task.name}"
        case GivenTask() if task.is_binary:
            return f"those labelled “{task.classes[1]}”"
    return "those for whom it came true" if task.is_binary else "the total"


def headline(task: TaskBacktest) -> list[str]:
    own, rule = (task["measure"]["predictor"]["value"], task["measure"]["rule"]["value"])
    if task["verdict"] == "too little data" or own is None or rule is None:
        rows = sum(cutoff["rows"] for cutoff in task["cutoffs"])
        first = (
            f"Too little happened to judge by: among the {rows:,} predictions, almost every "
            "outcome was the same. Try a longer --horizon, or more --cutoffs."
        )
    else:
        first = {"top_share": _top_share, "rmse": _error, "accuracy": _accuracy}[
            task["measure_name"]
        ](task, own, rule)
    return [first, *_bottom(task), *_totals(task), *_money(task)]


def _top_share(task: TaskBacktest, own: float, rule: float) -> str:
    is_above_chance = (task["measure"]["predictor"]["low"] or 0) > TOP
    chance = (
        f"{_times(own / TOP)} chance" if is_above_chance else "not measurably better than chance"
    )
    joint = "but" if is_above_chance else "and"
    if task["verdict"] == "better" and rule > 0 and is_above_chance:
        against = f"and {_times(own / rule)} {task['rule']}"
    elif task["verdict"] == "better":
        against = f"against {percent(rule)} for {task['rule']}"
    elif task["verdict"] == "worse":
        against = f"{joint} worse than {task['rule']}, which held {percent(rule)}"
    else:
        against = f"{joint} not measurably better than {task['rule']}, which held {percent(rule)}"
    held = f"The top {TOP:.0%} of the list held {percent(own)} of {task['positives']}"
    return f"{held}: {chance}, {against}."


def _error(task: TaskBacktest, own: float, rule: float) -> str:
    return (
        f"The typical error was {amount(own)}, against {amount(task['chance'])} for giving "
        f"everyone the mean. That is {_against(task)} {task['rule']}, whose error was "
        f"{amount(rule)}."
    )


def _accuracy(task: TaskBacktest, own: float, rule: float) -> str:
    return (
        f"The likeliest class was right for {percent(own)} of users, against "
        f"{percent(task['chance'])} for always naming the commonest. That is {_against(task)} "
        f"{task['rule']}, which was right for {percent(rule)}."
    )


def _against(task: TaskBacktest) -> str:
    return f"{'not measurably better' if task['verdict'] == 'level' else task['verdict']} than"


def _times(ratio: float) -> str:
    return f"{ratio:.2f} times" if ratio < 1.1 else f"{ratio:.1f} times"


def _bottom(task: TaskBacktest) -> list[str]:
    """If most users have the outcome, the top of any list is full of them."""
    if not (shares := task["bottom_share"]) or task["verdict"] == "too little data":
        return []
    return [
        f"They were most users, so even a perfect list would have held {percent(task['perfect'])}. "
        f"The bottom {TOP:.0%} held {percent(shares['predictor'])} of the others, against "
        f"{percent(shares['rule'])} for the rule."
    ]


def _totals(task: TaskBacktest) -> list[str]:
    """The latest, and the worst: in a sum over the cutoffs, errors would cancel."""
    if task["outcome"] not in ("yes or no", "amount"):
        return []
    pairs = [(c["predicted_total"] or 0, c["real_total"] or 0) for c in task["cutoffs"]]
    predicted, real = (amount(round(n) if task["outcome"] == "yes or no" else n) for n in pairs[-1])
    text = f"At the latest cutoff it predicted a total of {predicted}, and the real one was {real}."
    if len(pairs) > 1 and all(real > 0 for _, real in pairs):
        worst = max(abs(predicted / real - 1) for predicted, real in pairs)
        text += f" The worst of the {len(pairs)} totals was off by {percent(worst)}."
    return [text]


def _money(task: TaskBacktest) -> list[str]:
    if not (money := task["money"]):
        return []
    total, who = money["total"], task["positives"][0].upper() + task["positives"][1:]
    own, weighed = (percent(money["in_top"][by] / total) for by in ("predictor", "value"))
    brought = "had been bringing" if money["is_usual"] else "brought"
    return [
        f"{who} {brought} {amount(total)} in value a horizon. The top {TOP:.0%} held {own} of "
        f"that, or {weighed} if sorted by score times usual value."
    ]

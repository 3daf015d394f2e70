"""How the lists did, in a few sentences."""

from habitus.evaluation.backtesting.results import ListBacktest
from habitus.evaluation.report.tables import number, percent
from habitus.tasks import NEXT_NEW
from habitus.tasks.context import TaskContext, as_list

RIVALS = {"favourites": "the user's own favourites", "popular": "what is popular lately"}
COMPARISONS = {"better": "better", "worse": "worse", "level": "not measurably better"}


def question(name: str, context: TaskContext, top: int) -> str:
    options, horizon = context.options, context.windows.summary()["horizon"]
    items = "item" if top == 1 else f"{top} items"
    new = ", of those that they have never used" if name == NEXT_NEW else ""
    text = f"Which {items} is each user likeliest to use in the next {horizon}{new}?"
    if actions := as_list(options.get("actions")):
        text += f" Only these actions count: {', '.join(actions)}."
    if where := options.get("where"):
        text += f" Only events where {where} count."
    if among := options.get("among"):
        text += f" It is asked of the users for whom {among}."
    return text


def headline(task: ListBacktest) -> list[str]:
    if task["verdict"] == "too little data":
        return [
            "Too few users with a history went on to use an item to judge by. Try a longer "
            "--horizon, or more --cutoffs.",
            *_newcomers(task),
        ]
    return [_against_rivals(task), *_repeats(task), _coverage(task), *_newcomers(task)]


def _against_rivals(task: ListBacktest) -> str:
    measures, verdicts = task["with_history"]["measures"], task["with_history"]["verdicts"]
    ndcg = {who: found["ndcg"]["value"] for who, found in measures.items()}
    against = ", and ".join(
        f"{COMPARISONS[verdicts[rival]]} than {RIVALS[rival]} ({number(ndcg[rival])})"
        for rival in sorted(verdicts, key=lambda rival: -(ndcg[rival] or 0))
    )
    items = "new items" if task["task"] == NEXT_NEW else "items"
    return "A simple rule made better lists. " * (task["verdict"] == "worse") + (
        f"The top {task['top']} held {percent(measures['predictor']['recall']['value'])} of the "
        f"{items} that a user went on to use, with an NDCG of {number(ndcg['predictor'])}: "
        f"{against}."
    )


def _repeats(task: ListBacktest) -> list[str]:
    if task["task"] == NEXT_NEW:
        return []
    if task["used_repeats"] in (0, 1):
        return ["Every use was a repeat." if task["used_repeats"] else "No use was a repeat."]
    own = task["with_history"]["measures"]["predictor"]
    return [
        f"Repeats were {percent(task['used_repeats'])} of what was used. A list held "
        f"{percent(own['repeat_recall']['value'])} of a user's repeats, and "
        f"{percent(own['discovery_recall']['value'])} of their discoveries."
    ]


def _coverage(task: ListBacktest) -> str:
    own, popular = (percent(task["coverage"][who]) for who in ("predictor", "popular"))
    return f"The lists covered {own} of the items, against {popular} for {RIVALS['popular']}."


def _newcomers(task: ListBacktest) -> list[str]:
    if not (others := task["without_history"]):
        return []
    fraction = others["eligible"] / (others["eligible"] + task["with_history"]["eligible"])
    return [
        f"These figures leave out the {percent(fraction)} of users who had no history. They got "
        f"what is popular, which held {percent(others['measures']['predictor']['recall']['value'])}"
        " of what they used."
    ]

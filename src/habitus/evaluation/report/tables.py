"""Results in words and in rows, for the page and the command line alike."""

from habitus.evaluation.results import Estimate, Results, TaskResult, Verdict

METRICS = {
    "auc": "AUC", "average_precision": "Average precision", "f1": "F1",
    "recall_at_precision_95": "Recall at precision 0.95", "recall_top_5": "Recall in top 5%",
    "recall_top_20": "Recall in top 20%", "hits_top_n": "Hits in top {top}",
    "calibration_error": "Calibration error",
    "d2": "D²", "r2": "R²", "rmse": "RMSE", "mae": "MAE", "spearman": "Spearman",
}  # fmt: skip
VERDICTS = {
    "gain": "The vectors help",
    "loss": "The vectors do harm",
    "no measurable gain": "No measurable gain",
    "behind the simple rule": "The simple rule does better",
    "too little data": "Too little data",
}


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def amount(value: float | None) -> str:
    """Whole from 100 up, and otherwise with three digits."""
    return number(value, ",.0f" if value and abs(value) >= 100 else ".3g")


def percent(value: float | None) -> str:
    """With a decimal where a whole number would read as none or all."""
    is_near_end = value and (0 < value < 0.01 or 0.99 < value < 1)
    return number(value, ".1%" if is_near_end else ".0%")


def moment(instant: str) -> str:
    """To the second, and without the time if that is midnight."""
    return instant[:19].replace("T", " ").removesuffix(" 00:00:00")


def interval(estimate: Estimate, form: str = ".3f") -> str:
    return f"{number(estimate['low'], form)} to {number(estimate['high'], form)}"


def verdict_detail(task: TaskResult, verdict: Verdict) -> str:
    before, after = (
        task["sets"][name]["estimate"] for name in (task["baseline"], verdict["features"])
    )
    rule = f"The simple rule scores {number(task['sets']['rule']['estimate']['value'])}."
    if verdict["verdict"] == "too little data":
        return (
            f"{task['train_rows']:,} rows to train on and {task['test_rows']:,} to test on hold "
            f"too few of each outcome to tell. {rule}"
        )
    ahead = dict.fromkeys(("gain", "behind the simple rule"), "better than")
    alone = (ahead | {"loss": "worse than"}).get(verdict["alone"], "level with")
    profile = task["sets"].get("profile")
    return (
        f"Added to {task['baseline']}, they move {METRICS[task['metric']]} from "
        f"{number(before['value'])} to {number(after['value'])} "
        f"(95% interval of the change: {interval(verdict['gain'], '+.3f')}). "
        f"Alone, they are {alone} {task['baseline']} "
        f"({number(verdict['alone_gain']['value'], '+.3f')}). {rule}"
    ) + (f" The profile alone scores {number(profile['estimate']['value'])}." if profile else "")


def papers_table(results: Results) -> list[list[str]]:
    """A row for each method, added to the profile if there is one, and two columns a task."""
    tasks = results["tasks"]
    has_profile = "profile" in tasks[0]["sets"]
    rows = {"None": "profile"} if has_profile else {}
    rows["hand-made counts"] = tasks[0]["baseline"]
    rows |= {name: "profile+" * has_profile + f"vectors:{name}" for name in results["models"]}
    rows["simple rule"] = "rule"
    titles = {"auc": "AUC", "recall_top_5": "R@5%", "r2": "R²", "spearman": "Spearman"}
    columns = [
        (task, m) for task in tasks for m in titles if m in task["sets"]["counts"]["metrics"]
    ]
    return [
        ["Method", *(f"{task['task']} {titles[metric]}" for task, metric in columns)],
        *(
            [
                title,
                *(number(task["sets"][name]["metrics"][metric], ".4f") for task, metric in columns),
            ]
            for title, name in rows.items()
        ),
    ]

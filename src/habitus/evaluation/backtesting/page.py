"""Renders a backtest's results as one page of HTML."""

from markupsafe import Markup

from habitus.evaluation.backtesting.results import TOP, BacktestResults, ListBacktest, TaskBacktest
from habitus.evaluation.report import charts
from habitus.evaluation.report.templates import render_template

COLOURS = {"predictor": charts.PALETTE[0], "rule": charts.RULE, "real": charts.GREYS[-1]}
COLOURS |= {"favourites": charts.RULE, "popular": charts.GREYS[1]}
MEASURES = {
    "top_share": f"Share in the top {TOP:.0%}",
    "rmse": "Typical error (RMSE)",
    "accuracy": "Right class",
}


def render(results: BacktestResults) -> str:
    figures = [
        _list_figures(task) if task["outcome"] == "list" else _figures(task)
        for task in results["tasks"]
    ]
    return render_template(
        "backtesting/page.html", **results, figures=figures, colours=COLOURS, measures=MEASURES,
        top=TOP,
    )  # fmt: skip


def _list_figures(task: ListBacktest) -> dict[str, Markup]:
    if len(cutoffs := task["cutoffs"]) == 1:
        return {}
    lines = {COLOURS[who]: [c["ndcg"][who] for c in cutoffs] for who in reversed(task["coverage"])}
    return {"stability": charts.by_cutoff(lines, [c["at"] for c in cutoffs], "NDCG", False)}


def _figures(task: TaskBacktest) -> dict[str, Markup]:
    lines = {COLOURS["predictor"]: task["calibration"]}
    figures = {"calibration": charts.calibration(lines, task["calibration_error"] is not None)}
    if task["gains"]:
        figures["gains"] = charts.gain(
            {
                COLOURS[who]: (task["gain_fractions"], task["gains"][who])
                for who in ("rule", "predictor")
            },
            "Users, from the top of the list",
            "Share held",
        )
    cutoffs = task["cutoffs"]
    if len(cutoffs) > 1:
        dates = [cutoff["at"] for cutoff in cutoffs]
        measures = {
            COLOURS[who]: [c["measure"][who] for c in cutoffs] for who in ("rule", "predictor")
        }
        name = task["measure_name"]
        figures["stability"] = charts.by_cutoff(measures, dates, MEASURES[name], name != "rmse")
        if task["outcome"] != "class":
            totals = {
                COLOURS["rule"]: [cutoff["rule_total"] for cutoff in cutoffs],
                COLOURS["real"]: [cutoff["real_total"] for cutoff in cutoffs],
                COLOURS["predictor"]: [cutoff["predicted_total"] for cutoff in cutoffs],
            }
            figures["totals"] = charts.by_cutoff(totals, dates, "Total", False)
    return figures

"""Renders an evaluation's results as one page of HTML."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

from habitus.evaluation.report import charts, tables
from habitus.evaluation.report.tables import METRICS
from habitus.evaluation.report.templates import render_template
from habitus.evaluation.results import Results


def render(results: Results) -> str:
    timelines: Any = (results["user_map"] or {}).get("timelines", [])
    return render_template(
        "report/page.html",
        **results,
        views=[_task_view(task) for task in results["tasks"]],
        papers_table=results["as_papers"] and tables.papers_table(results),
        sources=sorted({source for timeline in timelines for source in timeline["days"]}),
        earliest=min((days[0] for t in timelines for days in t["days"].values()), default=0) - 1e-3,
    )


def _task_view(task: Mapping[str, Any]) -> dict[str, Any]:
    """A task's colours, and its charts by title."""
    sets, metric = task["sets"], METRICS[task["metric"]]
    greys, hues = cycle(charts.GREYS), cycle(charts.PALETTE)
    colours = {
        name: charts.GREYS[-1]
        if name == task["baseline"]
        else charts.RULE
        if name == "rule"
        else next(greys if name in ("profile", "counts") else hues)
        for name in sets
    }
    # Beyond the palette, curves would share colours; the table still has every set.
    drawn = {colours[name]: name for name in reversed(sets)}
    figures = {}
    if task["positives"] is not None:
        figures["Gain curve"] = charts.gain(
            {c: (task["gain_fractions"], sets[n]["recall"]) for c, n in drawn.items()}
        )
    if curves := task["by_label_count"]:
        lines = {colours[name]: tuple(zip(*curve, strict=True)) for name, curve in curves.items()}
        figures["By number of labels"] = charts.by_label_count(lines, metric)
    groups = task["by_history"]
    figures["By length of history"] = charts.by_history(
        {c: (range(len(groups)), [g["sets"][n] for g in groups]) for c, n in drawn.items()},
        ["\N{EN DASH}".join(f"{n:,}" for n in sorted(set(group["events"]))) for group in groups],
        metric,
    )
    if task["positives"] is not None:
        figures["Calibration"] = charts.calibration(
            {c: sets[n]["calibration"] for c, n in drawn.items()}
        )
    ends = [
        abs(found["gain"][end] or 0)
        for name, found in sets.items()
        for end in ("low", "high")
        if name not in ("rule", "profile")
    ]
    reach = 1.05 * max(*ends, 1e-3)
    return {"task": task, "metric": metric, "colours": colours, "figures": figures, "reach": reach}

"""Prints a command's summary."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from habitus.evaluation.report.tables import (
    METRICS,
    VERDICTS,
    amount,
    interval,
    moment,
    number,
    percent,
)
from habitus.progress import printable

if TYPE_CHECKING:
    import pyarrow as pa

SHOWN_USERS, SHOWN_TARGETS = 5, 20


def show(summary: Mapping[str, Any], as_json: bool, text: str | None = None) -> None:
    """As JSON, or as `text`, or by default as a line for each entry."""
    if as_json:
        text = json.dumps(summary, default=str)
    print(*map(printable, (text or _entries(summary)).split("\n")), sep="\n", flush=True)


def table(rows: list[list[str]]) -> str:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def evaluation_text(summary: Mapping[str, Any]) -> str:
    parts = ["These figures are from simulated data."] * summary["simulated"]
    for task in [] if summary["as_papers"] else summary["tasks"]:
        rows = [["  features", METRICS[task["metric"]], "95% interval", "lift", ""]]
        for name, found in task["sets"].items():
            estimate, gain = found["estimate"], found["gain"]
            lift = [number(gain["value"], "+.3f"), f"({interval(gain, '+.3f')})"]
            lift = ["", ""] if name == task["baseline"] else lift
            rows.append([f"  {name}", number(estimate["value"]), interval(estimate), *lift])
        verdicts = (
            f"{task['task']}, {v['source']}: {VERDICTS[v['verdict']]}" for v in task["verdicts"]
        )
        parts.append(("\n".join(verdicts) or task["task"]) + "\n" + table(rows))
    if summary["as_papers"]:
        parts.append(table(summary["table"]))
    return "\n\n".join([*parts, f"Report: {summary['report']}"])


def backtest_text(summary: Mapping[str, Any]) -> str:
    parts = ["These figures are from simulated data."] * summary["simulated"]
    for task in summary["tasks"]:
        lines = [f"{task['task']}: {task['question']}", *(f"  {s}" for s in task["headline"])]
        parts.append("\n".join(map(printable, lines)))
    return "\n\n".join([*parts, *map(printable, summary["notes"]), f"Report: {summary['report']}"])


def scores_text(summary: Mapping[str, Any], scores: "pa.Table") -> str:
    """Each task's question and total, and the head of its list."""
    import pyarrow.compute as pc

    parts = []
    for task in (task for task in summary["tasks"] if "target" not in task):
        lines = [printable(f"{task['task']}: {task['question']}"), _expected(task)]
        shown = [
            name for name in ("user", "score", "class", "reason_1") if name in scores.column_names
        ]
        head = (
            scores.filter(pc.field("task") == task["task"]).select(shown)[:SHOWN_USERS].to_pylist()
        )
        rows = [
            [
                "",
                *(
                    f"{v:,.3f}" if k == "score" else _format(v if v is None else str(v))
                    for k, v in row.items()
                ),
            ]
            for row in head
        ]
        parts.append("\n".join(lines + [table([["", *shown], *rows])] * bool(rows)))
    if many := [task for task in summary["tasks"] if "target" in task]:
        parts.append(_audiences(many))
    if assigned := summary.get("assignment"):
        total, bound = assigned["expected_total"], assigned["upper_bound"]
        parts.append(
            f"{assigned['users']:,} users have an offer, and about {total:,.1f} are expected to "
            f"take it up. No assignment gives over {bound:,.1f}."
        )
    return "\n\n".join([*parts, f"Scores: {summary['output']}"])


def segments_text(summary: Mapping[str, Any]) -> str:
    parts = []
    for segment in summary["segments"]:
        size = f"{segment['users']:,} of {summary['users']:,} users"
        lines = [f"{segment['segment']}. {segment['name']}: {size}", *segment["traits"]]
        if items := [item["item"] for item in segment["items"]]:
            lines.append(f"typical items: {', '.join(items)}")
        if segment["churn"] is not None:
            active = f"{segment['active']:,} who were lately active"
            lines.append(f"predicted churn: {percent(segment['churn'])} of the {active}")
        if segment["spend"] is not None:
            lines.append(f"predicted spend: {amount(segment['spend'])} each")
        parts.append("\n  ".join(map(printable, lines)))
    notes = [f"{task}: {question}" for task, question in summary["questions"].items()]
    if moves := summary["moves"]:
        notes.append(
            f"Since {moment(moves['since'])}, {moves['moved']:,} users have moved, "
            f"{moves['stayed']:,} have stayed, and {sum(moves['new']):,} are new."
        )
    notes += [*summary["notes"], f"Report: {summary['report']}"]
    return "\n\n".join([*parts, "\n".join(map(printable, notes))])


def _audiences(tasks: Sequence[Mapping[str, Any]]) -> str:
    """A row for each of the first few targets."""
    titles = {"eligible": "eligible", "expected_total": "expected"}
    if "kept" in tasks[0]:
        titles |= {"kept": "kept", "expected_of_kept": "expected of those"}
    rows = [
        [printable(t["task"]), *(f"{t[key]:,}" for key in titles)] for t in tasks[:SHOWN_TARGETS]
    ]
    more = len(tasks) - len(rows)
    rest = f"\nand {more:,} more, which --json lists." * (more > 0)
    return table([["task", *titles.values()], *rows]) + rest


def predictor_text(summary: Mapping[str, Any]) -> str:
    shared = {name: entry for name, entry in summary.items() if name != "tasks"}
    return "\n\n".join(map(_entries, [shared, *summary["tasks"]]))


def _expected(task: Mapping[str, Any]) -> str:
    count, total = task["eligible"], task["expected_total"]
    line = "1 user is eligible." if count == 1 else f"{count:,} users are eligible."
    if not count or task["type"] == "multiclass":
        return line
    if task["type"] == "binary":
        return f"{line} The outcome is expected for about {total:,.0f}, or {total / count:.1%}."
    return f"{line} Their expected total is {total:,.0f}, or {total / count:,.2f} each."


def methods_text(methods: Sequence[Mapping[str, Any]], with_settings: bool) -> str:
    rows = [
        [m["name"] + " (default)" * m["default"] + " (approximate)" * bool(m["approximates"]),
         m["description"]]
        for m in methods
    ]  # fmt: skip
    if not with_settings:
        return f"{table(rows)}\n\n`habitus methods NAME` shows a method's settings."
    (method,) = methods
    if method["approximates"]:
        rows += [["", f"An approximation: {method['approximates']}"]]
    rows += [[f"  {name}", _format(default)] for name, default in method["settings"].items()]
    rows += [[f"  preset={name}", _format(preset)] for name, preset in method["presets"].items()]
    return table(rows)


def _entries(summary: Mapping[str, Any]) -> str:
    return table([[name.replace("_", " "), _format(entry)] for name, entry in summary.items()])


def _format(entry: Any) -> str:
    match entry:
        case None | []:
            return "-"
        case bool():
            return str(entry).lower()
        case int():
            return f"{entry:,}"
        case float():
            return f"{entry:.6g}"
        case dict():
            return "; ".join(f"{name}: {_format(value)}" for name, value in entry.items()) or "-"
        case list():
            return ", ".join(map(_format, entry))
    return str(entry)

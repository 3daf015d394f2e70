"""Prints a command's summary."""

import json
from collections.abc import Mapping
from typing import Any


def show(summary: Mapping[str, Any], as_json: bool, text: str | None = None) -> None:
    """As JSON, or as `text`, or by default as a line for each fact."""
    if as_json:
        print(json.dumps(summary))
    else:
        print(
            text or table([[name.replace("_", " "), _fact(fact)] for name, fact in summary.items()])
        )


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def demo_text(result: Mapping[str, Any]) -> str:
    def aucs(scores: Mapping[str, Any]) -> list[str]:
        return [f"{scores[name]:.3f}" for name in ("auc_profile", "auc_with_vectors")]

    rows = [["task", "users", "adopters", "profile", "profile + vectors"]]
    rows += [
        [t["task"], _fact(t["users"]), _fact(t["adopters"]), *aucs(t)] for t in result["tasks"]
    ]
    rows += [["mean", "", "", *aucs(result)]]
    return f"LightGBM's AUC on a simulated log of {result['events']:,} events\n\n{table(rows)}"


def methods_text(methods: list[dict[str, Any]]) -> str:
    rows = []
    for method in methods:
        rows += [[method["name"] + " (default)" * method["default"], method["description"]]]
        rows += [[f"  {name}", _fact(default)] for name, default in method["settings"].items()]
        rows += [[f"  preset={name}", _fact(preset)] for name, preset in method["presets"].items()]
    return table(rows)


def _fact(fact: Any) -> str:
    match fact:
        case None | []:
            return "-"
        case bool():
            return str(fact).lower()
        case int():
            return f"{fact:,}"
        case float():
            return f"{fact:.6g}"
        case dict():
            return "; ".join(f"{name}: {_fact(value)}" for name, value in fact.items()) or "-"
        case list():
            return ", ".join(map(_fact, fact))
    return str(fact)

"""The report's charts, as inline SVG. Names from the log stay in the page's own text."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, FuncFormatter, MaxNLocator, PercentFormatter
from scipy.spatial.distance import cdist

from habitus.evaluation.report.tables import amount, moment

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c6d31")
MORE_COLOURS = ("#333333", "#a6c83a", "#b2182b", "#999999")
GREYS = ("#b5b5b5", "#858585", "#333333")
RULE = "#a6845c"
STYLE: Any = {
    "svg.fonttype": "none", "svg.hashsalt": "habitus", "font.size": 10, "font.family": "sans-serif",
    "axes.spines.top": False, "axes.spines.right": False, "axes.edgecolor": "#999999",
    "axes.grid": True, "grid.color": "#eeeeee", "axes.axisbelow": True, "text.usetex": False,
    "xtick.color": "#555555", "ytick.color": "#555555", "axes.labelcolor": "#333333",
}  # fmt: skip
MAX_DATES = 4  # on an axis
Lines = Mapping[str, Sequence[Sequence[Any]]]  # for each colour, x and y


class _Chart:
    axes: Axes
    svg: Markup


@contextmanager
def _chart(x_label: str, y_label: str, size: tuple[float, float] = (4.2, 3)) -> Iterator[_Chart]:
    chart, text = _Chart(), io.StringIO()
    with rc_context(STYLE):
        figure = Figure(figsize=size, layout="constrained")
        chart.axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        yield chart
        bare = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=bare, transparent=True)
    # Its style sheet would apply to the whole page, and its groups' ids would repeat.
    svg = re.sub(r"<style.*?</style>|(?<=<g) id=\"[^\"]*\"", "", text.getvalue(), flags=re.DOTALL)
    chart.svg = Markup(svg[svg.index("<svg") :])


def _draw(axes: Axes, lines: Lines, marker: str = "o") -> None:
    for colour, (x, y) in lines.items():
        axes.plot(x, y, color=colour, marker=marker, markersize=3.5, linewidth=1.6)


def gain(
    lines: Lines, x_label: str = "Users contacted, best first", y_label: str = "Positives reached"
) -> Markup:
    with _chart(x_label, y_label) as chart:
        chart.axes.plot([0, 1], [0, 1], ":", color="#999999")
        _draw(chart.axes, lines, marker="")
        for axis in (chart.axes.xaxis, chart.axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
    return chart.svg


def calibration(lines: Lines, is_probability: bool = True) -> Markup:
    labels = "Predicted probability", "Observed fraction"
    with _chart(*labels) if is_probability else _chart("Predicted mean", "Real mean") as chart:
        values = [0, *(value for line in lines.values() for side in line for value in side)]
        ends = min(values), max(values)
        chart.axes.plot(ends, ends, ":", color="#999999")
        _draw(chart.axes, lines)
        for axis in (chart.axes.xaxis, chart.axes.yaxis):
            axis.set(major_formatter=_formatter(is_probability), major_locator=MaxNLocator(5))
    return chart.svg


def by_cutoff(
    values: Mapping[str, Sequence[float | None]], cutoffs: list[str], label: str, is_fraction: bool
) -> Markup:
    """For each colour, a value at each cutoff. The axis includes zero."""
    with _chart("", label, (4.2, 2.3)) as chart:
        _draw(chart.axes, {colour: (range(len(cutoffs)), y) for colour, y in values.items()})
        shown = range(len(cutoffs))[:: -(1 + (len(cutoffs) - 1) // MAX_DATES)]
        chart.axes.set_xticks(shown, [moment(cutoffs[i]).replace(" ", "\n") for i in shown])
        low, high = chart.axes.get_ylim()
        chart.axes.set(xlim=(-0.4, len(cutoffs) - 0.6), ylim=(min(0, low), max(0, 1.1 * high)))
        chart.axes.yaxis.set(major_formatter=_formatter(is_fraction), major_locator=MaxNLocator(4))
    return chart.svg


def _formatter(is_fraction: bool) -> Formatter:
    return FuncFormatter(lambda x, _: f"{100 * x:.3g}%" if is_fraction else amount(x))


def by_label_count(lines: Lines, metric: str) -> Markup:
    with _chart("Labels to train on", metric) as chart:
        _draw(chart.axes, lines)
        chart.axes.set_xscale("log")
        chart.axes.minorticks_off()
        chart.axes.set_xticks(sorted({count for x, _ in lines.values() for count in x}))
        chart.axes.xaxis.set_major_formatter(FuncFormatter(lambda count, _: f"{count:,.0f}"))
    return chart.svg


def by_history(lines: Lines, groups: list[str], metric: str) -> Markup:
    with _chart("Events before the cutoff", metric) as chart:
        _draw(chart.axes, lines)
        chart.axes.set_xticks(range(len(groups)), groups)
        chart.axes.set_xlim(-0.4, len(groups) - 0.6)
    return chart.svg


def training(checks: list[list[Any]]) -> Markup:
    steps, losses, validation = zip(*checks, strict=True)
    with _chart("Steps", "Loss") as chart:
        _draw(chart.axes, {GREYS[1]: (steps, losses), PALETTE[0]: (steps, validation)})
    return chart.svg


def colour(index: int) -> str:
    colours = PALETTE + MORE_COLOURS
    return colours[index % len(colours)]


def user_map(points: list[list[float]], is_numbered: bool = False) -> Markup:
    """From each user's x, y and group. A group's number stands on its most central user."""
    table = np.array(points)
    places, groups = table[:, :2], table[:, 2].astype(int)
    with _chart("", "", (5, 4.2)) as chart:
        chart.axes.scatter(
            places[:, 0], places[:, 1], 14, [colour(group) for group in groups], linewidths=0
        )
        chart.axes.set_axis_off()
        for group in np.unique(groups) if is_numbered else ():
            own = places[groups == group]
            x, y = own[cdist(own, own).sum(axis=1).argmin()]
            ring = {"boxstyle": "circle", "facecolor": "white", "edgecolor": colour(group)}
            chart.axes.text(
                x, y, str(group + 1), ha="center", va="center", bbox=ring, in_layout=False
            )
    return chart.svg


def timeline(days: Mapping[str, list[float]], sources: list[str], earliest: float) -> Markup:
    with _chart("Days before the cutoff", "", (5, 0.65 + 0.17 * len(sources))) as chart:
        for row, source in enumerate(sources):
            colour = PALETTE[row % len(PALETTE)]
            chart.axes.vlines(days.get(source, []), -row - 0.4, -row + 0.4, colour, linewidth=1)
        chart.axes.set(xlim=(1.02 * earliest, 0), ylim=(0.4 - len(sources), 0.6), yticks=[])
        chart.axes.spines["left"].set_visible(False)
        chart.axes.xaxis.set_major_formatter(FuncFormatter(lambda day, _: f"{abs(day):g}"))
    return chart.svg

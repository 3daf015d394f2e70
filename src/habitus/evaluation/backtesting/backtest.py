"""What `backtest` returns."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from habitus.evaluation.backtesting.page import render
from habitus.evaluation.backtesting.results import BacktestResults
from habitus.evaluation.files import NAMES, write_files
from habitus.evaluation.report.templates import in_frame
from habitus.evaluation.results import MetricsRow
from habitus.outputs import FileSet, PathLike

BACKTEST = FileSet("backtest", NAMES)
# Only the report needs these.
DETAILS = {"gain_fractions", "gains", "calibration", "top_users", "examples"}


@dataclass(repr=False, eq=False)
class Backtest:
    """How right the predictions would have been. It shows itself in a notebook.

    Attributes:
        results: All that the report shows, such as each task's `headline`.
        metrics: For each task and cutoff, a row for the predictor and one for each simple rule.
        predictions: Each tested row's `task`, `at`, `user`, `label`, `score` and `rule`. Lists
            have a row for each `list`, `rank` and `item`.

    Example:
        >>> import habitus
        >>> events = habitus.simulate(users=200, days=60, games=30).events
        >>> tested = habitus.backtest(events, "events", horizon="7d", cutoffs=1)
        >>> tested.results["tasks"][0]["headline"][0].startswith("The top 10% of the list held")
        True
        >>> tested.summary()["windows"]["horizon"]
        '7d'
        >>> tested.save("backtest")
    """

    results: BacktestResults
    metrics: list[MetricsRow]
    predictions: pa.Table

    def __repr__(self) -> str:
        lines = (f"{task['task']}: {task['headline'][0]}" for task in self.results["tasks"])
        return f"<Backtest {' '.join(lines)}>"

    def _repr_html_(self) -> str:
        return in_frame(self.html)

    @cached_property
    def html(self) -> str:
        """The report, as one page that opens offline."""
        return render(self.results)

    def save(self, folder: PathLike) -> None:
        """Writes `report.html`, `metrics.json`, `predictions.parquet` and `backtest.json`."""
        write_files(BACKTEST, folder, self.html, self.metrics, self.predictions, self.summary())

    def summary(self) -> dict[str, object]:
        """The headlines, figures and intervals, as `backtest.json` holds them. It names no user."""
        tasks = [
            {name: value for name, value in task.items() if name not in DETAILS}
            for task in self.results["tasks"]
        ]
        return {**self.results, "tasks": tasks}

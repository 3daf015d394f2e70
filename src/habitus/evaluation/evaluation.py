"""What `evaluate` and `compare` return."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from habitus.evaluation.files import NAMES, write_files
from habitus.evaluation.report.page import render
from habitus.evaluation.report.tables import papers_table
from habitus.evaluation.report.templates import in_frame
from habitus.evaluation.results import MetricsRow, Results
from habitus.outputs import FileSet, PathLike

EVALUATION = FileSet("evaluation", NAMES)
# What only the report needs.
DETAILS = {"user_map", "models", "shown_metrics", "by_label_count", "by_history"}
DETAILS |= {"gain_fractions", "recall", "calibration"}


@dataclass(repr=False, eq=False)
class Evaluation:
    """How well each set of features did on each task. It shows itself in a notebook.

    Attributes:
        results: All that the report shows, such as each task's estimates and verdicts.
        metrics: A row for each task, set of features and seed.
        predictions: Each test row's `task`, `features`, `seed`, `user`, `label` and `score`.

    Examples:
        >>> import habitus
        >>> events = habitus.simulate(users=200, days=60, games=30).events
        >>> evaluation = habitus.evaluate(events, tasks="churn", seeds=1)
        >>> [row["features"] for row in evaluation.metrics]
        ['rule', 'counts']
        >>> evaluation.results["tasks"][0]["sets"]["counts"]["estimate"]["value"] > 0.5
        True
    """

    results: Results
    metrics: list[MetricsRow]
    predictions: pa.Table

    def __repr__(self) -> str:
        verdicts = (
            f"{task['task']}: {verdict['verdict']}"
            for task in self.results["tasks"]
            for verdict in task["verdicts"]
        )
        return f"<Evaluation {'; '.join(verdicts)}>"

    def _repr_html_(self) -> str:
        return in_frame(self.html)

    @cached_property
    def html(self) -> str:
        """The report, as one page that opens offline."""
        return render(self.results)

    def save(self, folder: PathLike) -> None:
        """Writes `report.html`, `metrics.json`, `predictions.parquet` and `evaluation.json`.

        Examples:
            >>> import habitus
            >>> events = habitus.simulate(users=200, days=60, games=30).events
            >>> habitus.evaluate(events, tasks="churn", seeds=1).save("scored")
        """
        write_files(EVALUATION, folder, self.html, self.metrics, self.predictions, self.summary())

    def summary(self) -> dict[str, object]:
        """The means, intervals and verdicts, as `evaluation.json` holds them.

        Examples:
            >>> import habitus
            >>> events = habitus.simulate(users=200, days=60, games=30).events
            >>> habitus.evaluate(events, tasks="churn", seeds=1).summary()["head"]
            'lightgbm'
        """
        tasks = [
            _brief(task, "sets") | {"sets": {name: _brief(s) for name, s in task["sets"].items()}}
            for task in self.results["tasks"]
        ]
        table = {"table": self.table()} if self.results["as_papers"] else {}
        return _brief(self.results) | {"tasks": tasks} | table

    def table(self) -> list[list[str]]:
        """From `compare`: a header, and a row for each method.

        Examples:
            >>> import habitus
            >>> events = habitus.simulate(users=200, days=60, games=30).events
            >>> quick = {"epochs": 1, "cuts": 2}
            >>> habitus.compare(events, "forecast", "churn", config=quick, seeds=1).table()[0]
            ['Method', 'churn AUC', 'churn R@5%']
        """
        return papers_table(self.results)


def _brief(results: Mapping[str, object], *without: str) -> dict[str, object]:
    return {name: value for name, value in results.items() if name not in {*DETAILS, *without}}

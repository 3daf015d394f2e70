"""What `evaluate` and `compare` return."""

import html
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from habitus.evaluation.report.page import render
from habitus.evaluation.report.tables import papers_table
from habitus.evaluation.results import MetricsRow, Results
from habitus.outputs import FileSet, PathLike

REPORT, METRICS, PREDICTIONS = "report.html", "metrics.json", "predictions.parquet"
EVALUATION = FileSet("evaluation", (REPORT, METRICS, PREDICTIONS))
# What only the report needs.
DETAILS = {"segments", "models", "shown_metrics", "by_label_count", "by_history"}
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
        frame = 'sandbox title="Habitus report" style="width:100%;height:80vh;border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'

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
        with EVALUATION.write(Path(folder)) as (new, manifest):
            (new / REPORT).write_text(self.html, encoding="utf-8")
            (new / METRICS).write_text(json.dumps(self.metrics, indent=1), encoding="utf-8")
            pq.write_table(self.predictions, new / PREDICTIONS, compression="zstd")
            manifest |= self.summary()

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

"""The files that an evaluation or a backtest is saved as."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from habitus.evaluation.results import MetricsRow
from habitus.outputs import FileSet, PathLike

NAMES = REPORT, METRICS, PREDICTIONS = "report.html", "metrics.json", "predictions.parquet"


def write_files(
    files: FileSet,
    folder: PathLike,
    page: str,
    metrics: list[MetricsRow],
    predictions: pa.Table,
    summary: dict[str, object],
) -> None:
    with files.write(Path(folder)) as (new, manifest):
        (new / REPORT).write_text(page, encoding="utf-8")
        (new / METRICS).write_text(json.dumps(metrics, indent=1), encoding="utf-8")
        pq.write_table(predictions, new / PREDICTIONS, compression="zstd")
        manifest |= summary

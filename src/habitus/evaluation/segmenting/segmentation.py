"""What `segment` returns."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from habitus.errors import HabitusError
from habitus.evaluation.files import REPORT
from habitus.evaluation.report.templates import in_frame, render_template
from habitus.evaluation.segmenting.results import SegmentationResults
from habitus.evaluation.user_map import lay_out
from habitus.model.trained import Model
from habitus.outputs import FolderFormat, PathLike
from habitus.prediction.segmenting.segmenter import SEGMENTER_FORMAT, Segmenter

USERS, SEGMENTER = "segments.parquet", "segmenter"
SEGMENTATION_FORMAT = FolderFormat("segmentation", version=1, subfolders=(SEGMENTER,))


class SegmentFit(NamedTuple):
    """What a segmentation needs to be saved and drawn."""

    segmenter: Segmenter
    model: Model | None
    points: np.ndarray  # of some users
    segments: np.ndarray


class Segmentation:
    """Users in segments. It shows its report in a notebook.

    Attributes:
        results: Each segment's name, size, traits, items and predictions, and who moved.
        users: Each `user`, with their `segment` (from 1) and its `name`; their predicted `churn`
            and `spend`; and with saved segments, their `previous_segment` and `previous_name`.

    Example:
        >>> import habitus
        >>> events = habitus.simulate(users=200, days=60, games=30).events
        >>> found = habitus.segment(events, segments=3, predictions=False)
        >>> [segment["segment"] for segment in found.summary()["segments"]]
        [1, 2, 3]
        >>> found.save("segments")
    """

    def __init__(self, results: SegmentationResults, users: pa.Table, fit: SegmentFit) -> None:
        self.results, self.users, self._fit = results, users, fit

    def __repr__(self) -> str:
        sizes = (f"{s['name']} ({s['fraction']:.0%})" for s in self.results["segments"])
        return f"<Segmentation {'; '.join(sizes)}>"

    def _repr_html_(self) -> str:
        return in_frame(self.html)

    @cached_property
    def html(self) -> str:
        """The report, as one page that opens offline."""
        points = lay_out(self._fit.points, self._fit.segments)
        return render_template("segmenting/page.html", **self.results, points=points)

    def save(self, folder: PathLike) -> None:
        """Writes `report.html`, `segments.parquet`, `segmentation.json` and `segmenter/`."""
        check_replaceable(Path(folder))
        with SEGMENTATION_FORMAT.write(Path(folder)) as (new, manifest):
            (new / REPORT).write_text(self.html, encoding="utf-8")
            pq.write_table(self.users, new / USERS, compression="zstd")
            self._fit.segmenter.save(new / SEGMENTER, self._fit.model)
            manifest |= self.results

    def summary(self) -> SegmentationResults:
        """The results, as `segmentation.json` holds them. They name no user."""
        return self.results


def open_saved(saved: Segmentation | PathLike) -> tuple[Segmenter, Model | None]:
    """From a result, its folder, or just the part of that which names no user."""
    if isinstance(saved, Segmentation):
        return saved._fit.segmenter, saved._fit.model
    if SEGMENTER_FORMAT.describes(saved):
        return Segmenter.load(Path(saved))
    if not SEGMENTER_FORMAT.describes(Path(saved, SEGMENTER)):
        raise HabitusError(f"{saved} holds no segments. Give a folder that `segment` wrote.")
    return Segmenter.load(Path(saved, SEGMENTER))


def check_replaceable(folder: Path) -> None:
    SEGMENTATION_FORMAT.check_replaceable(folder)
    SEGMENTER_FORMAT.check_replaceable(folder / SEGMENTER)

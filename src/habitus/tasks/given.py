"""The tasks whose labels are given: a profile's attribute, or a table of labels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from habitus.errors import HabitusError
from habitus.progress import console
from habitus.tasks.base import LabelTable, Task

MAX_CLASSES, MAX_NUMBERED_CLASSES, MIN_IN_CLASS = 100, 10, 5


class GivenTask(Task):
    def __init__(
        self, name: str, people: np.ndarray, cutoffs: np.ndarray | int, labels: pa.Array
    ) -> None:
        self.name = name
        is_given = labels.is_valid().to_numpy(zero_copy_only=False)
        if not is_given.all():
            console.print(f"{name}: {(~is_given).sum():,} rows have no label, and are left out.")
        self.classes, codes = _encode(name, labels.drop_null())
        rows = LabelTable.of(
            people[is_given], np.broadcast_to(cutoffs, len(people))[is_given], codes
        )
        self.rows = rows[np.lexsort((rows.labels, rows.cutoffs, rows.people))]
        self.question = "What is each user's number?"
        if self.classes:
            self.question = f"Which of {len(self.classes)} classes is each user in?"
        if self.classes and len(self.classes) == 2:
            self.question = f"Is each user's label “{self.classes[1]}” or “{self.classes[0]}”?"


def _encode(task: str, labels: pa.Array) -> tuple[list[str] | None, np.ndarray]:
    """The classes, unless the labels are measurements, and each row's class or number."""
    levels = labels.unique().sort()
    if pa.types.is_floating(labels.type) and len(levels) > 2:
        numbers = labels.to_numpy()
        if len(levels) > MAX_NUMBERED_CLASSES or (numbers % 1).any():
            return None, numbers
    codes, names = pc.index_in(labels, levels).to_numpy(), levels.cast(pa.string()).to_pylist()
    counts = np.bincount(codes, minlength=len(names))
    if len(names) > MAX_CLASSES:
        raise HabitusError(
            f"{task} has {len(names):,} different labels, and the limit is {MAX_CLASSES}. "
            f"If they are meant as numbers, correct those that are not, such as {names[-1]!r}."
        )
    is_rare = counts < MIN_IN_CLASS
    if (~is_rare).sum() < 2:
        found = ", ".join(f"{n!r}: {count:,}" for n, count in zip(names[:8], counts, strict=False))
        raise HabitusError(
            f"{task} needs two classes of {MIN_IN_CLASS} rows, and has {found or 'none'}."
        )
    if is_rare.any():
        console.print(f"{task}: {is_rare.sum()} classes of under {MIN_IN_CLASS} rows are pooled.")
        codes = np.where(is_rare, (~is_rare).sum(), np.cumsum(~is_rare) - 1)[codes]
        return [*np.array(names)[~is_rare].tolist(), "(rare classes)"], codes
    # Of two, the higher number or "yes" is the positive one, and otherwise the rarer.
    is_ordered = pa.types.is_floating(labels.type) or names[-1].casefold() in ("yes", "y")
    if len(names) == 2 and not is_ordered and counts[0] < counts[1]:
        return names[::-1], 1 - codes
    return names, codes

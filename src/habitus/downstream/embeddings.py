"""Tables of vectors, from Habitus or any other tool."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from habitus.downstream.study import Study
from habitus.downstream.tasks import Rows
from habitus.errors import HabitusError
from habitus.events.instants import format_instant, parse_instant
from habitus.events.user_tables import UserTable
from habitus.outputs import table_facts
from habitus.progress import console


class Embeddings:
    """Vectors from any tool: `user`, a column of lists or many of numbers, and perhaps `at`."""

    def __init__(self, source: Any, study: Study) -> None:
        table = study.read(source, "table of embeddings")
        self.name = Path(source).stem if isinstance(source, str | os.PathLike) else "embeddings"
        self.study, self.vectors = study, matrix_of(table, self.name)
        self.keys, self.at = table.keys, table.at
        self.made_at, self.last_trained_on = None, table_facts(source).get("last_trained_on")
        if self.at is not None and not np.ptp(self.at):  # one cutoff's, which must serve for all
            self.made_at, self.at = int(self.at[0]), None
        if not pc.any(pc.is_in(self.keys, study.people.keys)).as_py():
            raise HabitusError(f"None of the users of {self.name} is in the log.")
        if self.at is None and len(self.keys.unique()) < len(self.keys):
            raise HabitusError(f"{self.name} has several rows for a user, and no column `at`.")

    def check(self, train_cutoff: int, test_cutoff: int) -> str | None:
        """Refuses what is known to have seen the test window, and returns a doubt that remains."""
        if self.made_at and self.made_at > test_cutoff:
            raise HabitusError(
                f"{self.name} was made from events up to {format_instant(self.made_at)}, inside "
                f"the test window. Embed with --at {format_instant(train_cutoff)}."
            )
        if self.last_trained_on and parse_instant(self.last_trained_on) >= test_cutoff:
            raise HabitusError(
                f"The model behind {self.name} was trained on events up to {self.last_trained_on}, "
                f"inside the test window. Pre-train with --until {format_instant(train_cutoff)}."
            )
        if self.at is not None or (self.made_at and self.made_at <= train_cutoff):
            return None
        return (
            f"{self.name} is scored fairly only if it was made from the events before "
            f"{format_instant(train_cutoff)}. A column `at` can give each cutoff its own."
        )

    def of(self, rows: Rows) -> np.ndarray:
        """Each user's latest vector that is not after the row's cutoff; NaN if there is none."""
        people = pc.index_in(self.keys, self.study.people.keys).fill_null(-1).to_numpy()
        at = np.full(len(people), np.iinfo(np.int64).min) if self.at is None else self.at
        times, rank = np.unique(np.append(at, rows.cutoffs), return_inverse=True)
        keys = np.append(people, rows.people) * len(times) + rank
        order = np.argsort(keys[: len(at)], kind="stable")
        place = np.searchsorted(keys[order], keys[len(at) :], "right") - 1
        is_found = (place >= 0) & (people[order[place]] == rows.people)
        if not is_found.all():
            console.print(
                f"{self.name} has no vector for {(~is_found).sum():,} of {len(rows):,} rows."
            )
        return np.where(is_found[:, None], self.vectors[order[place]], np.float32("nan"))


def matrix_of(table: UserTable, name: str) -> np.ndarray:
    """A table's vectors, with NaN for what is missing or infinite."""
    if lists := [column for column in table.columns.values() if column.type.num_fields]:
        widths = pc.list_value_length(lists[0]).unique()
        if len(widths) != 1 or not widths[0].as_py():
            raise HabitusError(f"The vectors of {name} must all be there, and of one length.")
        values = lists[0].flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
        matrix = values.reshape(len(lists[0]), -1)
    elif numbers := [
        c
        for n, c in table.columns.items()
        if pa.types.is_floating(c.type) and n not in ("at", "model")
    ]:
        matrix = np.column_stack([column.to_numpy(zero_copy_only=False) for column in numbers])
    else:
        raise HabitusError(f"{name} has no vectors: give a column of lists, or many of numbers.")
    return np.where(np.isfinite(matrix), matrix, np.nan).astype(np.float32, copy=False)

"""Look-alikes: the users whose vectors are nearest to some seed users'."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from habitus.errors import HabitusError
from habitus.io.user_tables import read_user_table
from habitus.model.neighbours import directions, nearest
from habitus.outputs import PathLike, check_table_replaceable, write_table
from habitus.prediction.embeddings import matrix_of


def similar(
    vectors: Any, to: Sequence[Any] | Any, top: int = 20, *, output: PathLike | None = None
) -> pa.Table:
    """Returns `user` and `score`, a cosine, for the users most like those in `to`.

    Args:
        vectors: A table or file of vectors, as `embed` writes.
        to: One id or several, or a table or file of users.
    """
    if output:
        check_table_replaceable(Path(output), "look-alikes", inputs=[vectors, to])
    if top < 1:
        raise HabitusError("--top must be at least 1.")
    table = read_user_table(vectors, "table of vectors", {}, "vectors")
    if len(table.keys.unique()) < len(table.keys):
        raise HabitusError("The table has several vectors for a user. Embed at one cutoff.")
    is_one = np.isscalar(to) and not (isinstance(to, str) and Path(to).is_file())
    seeds = read_user_table([to] if is_one else to, "list of seed users", {}, "ids").keys
    places = pc.index_in(seeds, table.keys)
    if places.null_count:
        raise HabitusError(
            f"{places.null_count:,} of the seed users have no vector, such as "
            f"{seeds.filter(places.is_null())[0].as_py()!r}. The table's ids are like "
            f"{table.keys[0].as_py()!r}."
        )
    best, scores = nearest(directions(matrix_of(table, "The table")), places.to_numpy(), top)
    found = pa.table({"user": table.ids.take(best), "score": scores})
    if output:
        write_table(Path(output), "look-alikes", found)
    return found

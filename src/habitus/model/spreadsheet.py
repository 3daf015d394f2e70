"""Vectors as CSV."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from habitus.errors import HabitusError
from habitus.outputs import is_own_csv
from habitus.progress import console
from habitus.staging import staged
from habitus.store.in_memory import FORMULA


def check_csv_replaceable(file: Path) -> None:
    if file.exists() and not is_own_csv(file) and not (file.is_file() and not file.stat().st_size):
        raise HabitusError(
            f"{file} exists and is not a table of embeddings written by Habitus, so it will not "
            "be replaced. Choose another output."
        )


def write_csv(file: Path, tables: Iterable[pa.Table], model_id: str) -> None:
    """CSV has no place for a table's metadata, so each row names the model."""
    quoted = 0
    with staged(file) as new, new.open("wb") as out:
        out.write("\N{BYTE ORDER MARK}".encode())  # without which Excel does not read UTF-8
        for index, table in enumerate(tables):
            if table["user"].type in (pa.string(), pa.large_string()):
                safe = pc.replace_substring_regex(table["user"], f"^({FORMULA})", r"'\1")
                quoted += pc.sum(pc.not_equal(safe, table["user"])).as_py()
                table = table.set_column(0, "user", safe)
            table = table.append_column("model", pa.repeat(model_id, len(table)))
            csv.write_csv(table, out, csv.WriteOptions(include_header=index == 0))
    if quoted:
        console.print(f"{quoted:,} ids would be formulas in a spreadsheet, and now start with '.")

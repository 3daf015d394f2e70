"""A folder of sorted columns. A store is one, and one more for each append since it was merged."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from habitus.errors import HabitusError
from habitus.outputs import FolderFormat

APPENDED = "appended"
STORE_FORMAT = FolderFormat("store", version=1, subfolders=(APPENDED,))
# The columns that hold names. In this order, and then by value, they sort events of equal time.
LABELS = ("source", "action", "item", "category")
CHUNK_ROWS = 1 << 20
# Far above real use. More than this is an id column in the wrong role.
MOST_NAMES = {"source": 256, "action": 10_000}
LONGEST_NAME = 4096
# Maps a function over pieces of a job, in order: `map`, or a cluster's version of it.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Part:
    manifest: dict[str, Any]
    arrays: dict[str, np.ndarray]  # `offsets`, and the columns
    tables: dict[str, pa.Table]  # `users`, and each label's names
    folder: Path = Path()

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Maps every file now, so that it stays whole if the folder is replaced."""
        manifest = STORE_FORMAT.read(folder)
        files = [folder / name for name in manifest["files"]]
        try:
            return cls(
                manifest,
                {
                    f.stem: np.asarray(np.load(f, mmap_mode="r"))
                    for f in files
                    if f.suffix == ".npy"
                },
                {
                    f.stem: pa.ipc.open_file(pa.memory_map(str(f))).read_all()
                    for f in files
                    if f.suffix == ".arrow"
                },
                folder.absolute(),
            )
        except (ValueError, pa.ArrowException) as error:
            raise HabitusError(f"The store in {folder} is damaged: {error}") from error

    def __reduce__(self) -> tuple[Callable[..., "Part"], tuple[Path, dict[str, Any]]]:
        """Another process maps the same files."""
        return _reopen, (self.folder, self.manifest)

    def __len__(self) -> int:
        return len(self.arrays["time"])

    def column(self, name: str) -> np.ndarray:
        """One that the log lacks is missing in every row."""
        if name in self.arrays:
            return self.arrays[name]
        return np.broadcast_to(np.float32("nan") if name == "value" else np.uint8(0), len(self))

    def names(self, label: str) -> pa.Array:
        if label not in self.tables:
            return pa.array([], pa.string())
        return self.tables[label]["name"].combine_chunks()


def _reopen(folder: Path, manifest: dict[str, Any]) -> Part:
    if (part := Part.open(folder)).manifest != manifest:
        raise HabitusError(f"The store in {folder} changed while it was being read. Try again.")
    return part


def check_name_count(label: str, count: int) -> None:
    if count > MOST_NAMES.get(label, count):
        raise HabitusError(
            f"The {label} column has {count:,} or more different values, and the limit is "
            f"{MOST_NAMES[label]:,}. Name another with --column {label}=NAME, or leave it out "
            f"with --column {label}="
        )


def write_arrow(batches: pa.RecordBatchReader, stem: Path) -> None:
    with pa.ipc.new_file(stem.with_suffix(".arrow"), batches.schema) as writer:
        for batch in batches:
            writer.write(batch)


def write_columns(
    chunks: Iterable[Mapping[str, np.ndarray]],
    dtypes: Mapping[str, np.dtype[Any]],
    rows: int,
    folder: Path,
) -> int:
    """Streams each column to a .npy file, and returns how many rows repeat the one before."""
    duplicates, written = 0, 0
    last: dict[str, np.ndarray] = {}
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / f"{name}.npy").open("wb")) for name in dtypes}
        for name, file in files.items():
            header = {"descr": dtypes[name].str, "fortran_order": False, "shape": (rows,)}
            np.lib.format.write_array_header_1_0(file, header)
        for chunk in chunks:
            repeats: Any = True
            for name, column in chunk.items():
                if name in files:
                    files[name].write(column.data)
                bits = column.view(f"u{column.itemsize}")  # as bits, NaN equals NaN
                joined = np.concatenate([last.get(name, bits[:0]), bits])
                repeats &= joined[1:] == joined[:-1]
                last[name] = joined[-1:]
            duplicates += int(repeats.sum())
            written += len(chunk["time"])
    if written != rows:
        raise HabitusError("The log changed while it was being read. Try again.")
    return duplicates

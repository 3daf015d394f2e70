"""Finds and reads the files that the user downloaded."""

import gzip
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import csv


class Download:
    """A file, a zip file, or a folder with either in it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, name: str) -> bytes:
        for file in self._files():
            if file.name == name:
                return file.read_bytes()
            if file.name == f"{name}.gz":
                return gzip.decompress(file.read_bytes())
        raise FileNotFoundError(f"it holds no {name}")

    def tables(self, **columns: str) -> dict[str, pa.Table]:
        """From each NAME.csv, the columns that are named, as text."""
        return {name: self._table(f"{name}.csv", own.split()) for name, own in columns.items()}

    def _table(self, name: str, columns: list[str]) -> pa.Table:
        conversion = csv.ConvertOptions(
            include_columns=columns,
            column_types=dict.fromkeys(columns, pa.string()),
            null_values=["", "?", "NA", r"\N"],
            strings_can_be_null=True,
        )
        parsing = csv.ParseOptions(newlines_in_values=True)
        content = pa.BufferReader(self.read(name))
        return csv.read_csv(content, parse_options=parsing, convert_options=conversion)

    def _files(self) -> Iterator[Path | zipfile.Path]:
        files = sorted(self.path.rglob("*")) if self.path.is_dir() else [self.path]
        yield from filter(Path.is_file, files)
        for file in files:
            if file.suffix.lower() == ".zip" and file.is_file():
                with zipfile.ZipFile(file) as archive:
                    yield from (zipfile.Path(archive, name) for name in archive.namelist())

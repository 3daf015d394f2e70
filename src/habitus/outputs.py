"""Outputs that appear whole or not at all, and never in place of something foreign."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from habitus.errors import HabitusError

PathLike = str | os.PathLike[str]


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a path at which to build a file or folder, which then takes the target's place."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        yield new
        try:
            if target.is_dir():
                target.rename(old)
            new.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


@dataclass(frozen=True)
class FolderFormat:
    """A kind of folder, described by a versioned JSON manifest that lists its files."""

    kind: str
    version: int

    @property
    def manifest(self) -> str:
        return f"{self.kind}.json"

    def describes(self, path: Any) -> bool:
        return isinstance(path, str | os.PathLike) and Path(path, self.manifest).is_file()

    def read(self, folder: Path) -> dict[str, Any]:
        """Returns the manifest of a folder that is whole and of a version that can be read."""
        manifest = self._manifest(folder)
        if manifest["version"] > self.version:
            raise HabitusError(
                f"{folder / self.manifest} has format version {manifest['version']}, and this "
                f"Habitus reads up to version {self.version}. Upgrade Habitus."
            )
        for name, size in manifest["files"].items():
            file = folder / name
            if not file.is_file() or file.stat().st_size != size:
                raise HabitusError(
                    f"{file} is missing or is not the {size:,} bytes that were written. "
                    f"Copy or make the {self.kind} again."
                )
        return manifest

    def check_replaceable(self, folder: Path) -> None:
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return
        try:
            ours = {self.manifest, *self._manifest(folder)["files"]}
        except HabitusError:
            raise HabitusError(
                f"{folder} exists and is not a Habitus {self.kind}, so it will not be replaced. "
                "Choose another output."
            ) from None
        if foreign := sorted({file.name for file in folder.iterdir()} - ours):
            raise HabitusError(
                f"{folder} also holds {foreign[0]}, which replacing the {self.kind} would delete. "
                "Move it, or choose another output."
            )

    @contextmanager
    def write(self, folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yields an empty folder and a manifest, both to be filled."""
        self.check_replaceable(folder)
        with staged(folder) as new:
            new.mkdir()
            manifest: dict[str, Any] = {"format": f"habitus-{self.kind}", "version": self.version}
            yield new, manifest
            manifest["files"] = {file.name: file.stat().st_size for file in sorted(new.iterdir())}
            (new / self.manifest).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
            self.check_replaceable(folder)

    def _manifest(self, folder: Path) -> dict[str, Any]:
        file = folder / self.manifest
        if not file.is_file():
            raise HabitusError(f"{folder} is not a Habitus {self.kind}: {file} does not exist.")
        try:
            manifest = json.loads(file.read_bytes())
        except ValueError:
            manifest = None
        match manifest:
            case {"format": name, "version": int(), "files": dict()} if (
                name == f"habitus-{self.kind}"
            ):
                return manifest
        raise HabitusError(f"{file} is damaged, or is not the manifest of a Habitus {self.kind}.")


def check_table_replaceable(file: Path, kind: str) -> None:
    if file.suffix.lower() in {".csv", ".tsv", ".json", ".jsonl", ".xlsx"}:
        raise HabitusError(f"The output is Parquet: name it {file.with_suffix('.parquet')}.")
    if not file.exists() or (file.is_file() and file.stat().st_size == 0):
        return
    try:
        found = (pq.read_schema(file).metadata or {}).get(b"habitus")
    except (pa.ArrowException, OSError):
        found = None
    if found != kind.encode():
        raise HabitusError(
            f"{file} exists and is not a table of {kind} written by Habitus, so it will not be "
            "replaced. Choose another output."
        )


@contextmanager
def table_writer(
    file: Path, kind: str, schema: pa.Schema, **options: Any
) -> Iterator[pq.ParquetWriter]:
    """Yields a Parquet writer whose file is marked as holding `kind`."""
    check_table_replaceable(file, kind)
    marked = schema.with_metadata({**(schema.metadata or {}), b"habitus": kind})
    with staged(file) as new, pq.ParquetWriter(new, marked, **options) as writer:
        yield writer

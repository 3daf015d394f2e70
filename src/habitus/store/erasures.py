"""The record that keeps erased events out of a store, without their users' ids."""

import hashlib
import secrets
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from habitus.store.parts import Part, write_arrow

COLUMNS = pa.schema({"digest": pa.string(), "until": pa.int64()})


@dataclass(frozen=True)
class Erasures:
    salt: str
    table: pa.Table  # the SHA-256 of the salt and an id, and the time of the last event erased

    @classmethod
    def of(cls, part: Part) -> Self:
        salt = part.manifest.get("erasure_salt") or secrets.token_hex(16)
        return cls(salt, part.tables.get("erased", COLUMNS.empty_table()))

    def adding(self, keys: pa.Array, until: np.ndarray) -> Self:
        digests = [hashlib.sha256((self.salt + k).encode()).hexdigest() for k in keys.to_pylist()]
        table = pa.concat_tables([self.table, pa.table([digests, until], schema=COLUMNS)])
        table = table.group_by("digest").aggregate([("until", "max")])
        return replace(self, table=table.rename_columns(COLUMNS.names).sort_by("digest"))

    def write(self, folder: Path) -> dict[str, Any]:
        """Returns the manifest's entries for them."""
        if not len(self.table):
            return {}
        write_arrow(self.table.to_reader(), folder / "erased")
        return {"erasure_salt": self.salt}

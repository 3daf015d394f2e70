"""How a public log is made from its makers' files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from habitus.datasets.public.download import Download


class Fingerprint(NamedTuple):
    """Of a log's events, in any order."""

    users: int
    events: int
    checksum: str

    def __str__(self) -> str:
        return f"{self.users:,} users, {self.events:,} events and the checksum {self.checksum}"


@dataclass(frozen=True)
class Recipe:
    read: Callable[[Download], dict[str, pa.Table]]
    # A DuckDB query for each table, over those that were read and those made before it. The
    # events' query need not cast the usual columns.
    queries: dict[str, str]
    expected: Fingerprint
    origin: str | None = None  # what to download, and from where; None if a package has it

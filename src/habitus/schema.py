"""The columns of a log: their names, types and roles."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schema:
    # The fields that hold names. In this order, and then by value, they sort events of equal time.
    categorical: tuple[str, ...]


SCHEMA = Schema(("source", "action", "item", "category"))

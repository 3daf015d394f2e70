"""What a task about items is about: one item, or a set. Also reads a table of such targets."""

import csv
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import pyarrow as pa

from habitus.errors import HabitusError
from habitus.io.columns import Roles, plain, report_columns
from habitus.io.logs import ReadOptions, TableLike
from habitus.io.parsing.cells import check_not_rounded, name_text
from habitus.io.parsing.tables import OTHER, Table, open_tables
from habitus.io.sql import Connection, connect, reading
from habitus.progress import console

# A table with the columns below, or just the names of some items.
type Targets = TableLike | Collection[str | int]
COLUMNS = ("item", "category", "list", "capacity")


@dataclass(frozen=True)
class Target:
    kind: Literal["item", "category", "list", "where"]  # the last is the events that meet `--where`
    name: str
    members: tuple[str, ...] = ()  # a list's items
    category: str | None = None  # of its items, for those that are not in the log yet
    capacity: int | None = None  # how many users may be assigned to it

    @classmethod
    def typed_list(cls, text: str) -> Self:
        """Items between commas, quoted as in CSV."""
        try:
            (cells,) = csv.reader([text], skipinitialspace=True, strict=True)
        except csv.Error:
            cells = []
        if not cells or not all(cells):
            raise HabitusError(
                f"Cannot read the list {text!r}. Put commas between the items, and double quotes "
                "around one that holds a comma."
            )
        return cls("list", text, tuple(dict.fromkeys(cells)))

    @property
    def items(self) -> tuple[str, ...]:
        """Those that it names."""
        return (self.name,) if self.kind == "item" else self.members

    def reworded(self, text: str) -> str:
        """Words about "the item" or "this item", as they suit this target."""
        if self.kind == "item":
            return text
        noun = {"category": "category", "list": "list", "where": "selection"}[self.kind]
        if self.kind == "category":
            text = text.replace("this item's category", "items of this category")
        return text.replace("this item", f"this {noun}").replace("the item", f"the {noun}")


def as_target(given: str | Target) -> Target:
    """A name is an item's."""
    return Target("item", given) if isinstance(given, str) else given


class TargetSpec(str):
    """The name of a task that comes from a table of targets, and is fitted with the others."""

    target: Target

    @classmethod
    def of(cls, verb: str, target: Target) -> Self:
        """`verb` is such as "adopt"."""
        kind = "" if target.kind == "item" else f"-{target.kind}"
        spec = cls(f"{verb}{kind}:{target.name}")
        spec.target = target
        return spec

    @property
    def verb(self) -> str:
        return self.partition(":")[0].removesuffix(f"-{self.target.kind}")


def read_targets(given: Targets, options: ReadOptions) -> list[Target]:
    """A row is an item, or else a category. Rows with one name in `list` are one target."""
    if isinstance(given, Collection) and not (isinstance(given, str) or hasattr(given, "columns")):
        given = pa.table({"item": pa.array([str(name) for name in given], pa.string())})
    roles = Roles((), ("item", "category"), {}, dict(options.get("columns") or {}), True)
    with connect() as db:
        tables = open_tables(db, given, roles, options.get("encoding"))
        rows = [row for table in tables for row in _rows(db, table)]
    found: dict[tuple[str, str], Target] = {}
    for target in (_target(*row) for row in rows if any(row)):
        key = target.kind, target.name
        found[key] = _merged(found[key], target) if key in found else target
    if not found:
        raise HabitusError("The table of targets is empty.")
    return list(found.values())


def _rows(db: Connection, table: Table) -> Iterator[tuple[str | None, ...]]:
    roles = {plain(n) if r.startswith(OTHER) else r: r for r, n in table.columns.items()}
    if not roles.keys() & {"item", "category"}:
        raise HabitusError(
            f"{table.name} needs a header with a column `item` or `category`, and perhaps `list` "
            f"and `capacity`. Its columns are {', '.join(map(repr, table.columns.values()))}."
        )
    report_columns({r: table.columns[r] for r in ("item", "category") if r in table.columns})
    if others := [table.columns[role] for name, role in roles.items() if name not in COLUMNS]:
        console.print(f"The targets' {', '.join(map(repr, others))} will not be used.")
    cells = (
        name_text(f'"{roles[name]}"', table.types[roles[name]]) if name in roles else "NULL"
        for name in COLUMNS
    )
    with reading(table.name):
        if "item" in table.types:
            check_not_rounded(db, table.name, table.relation, "item", table.types["item"])
        yield from db.sql(f"SELECT {', '.join(cells)} FROM {table.relation}").fetchall()


def _target(
    item: str | None, category: str | None, name: str | None, capacity: str | None
) -> Target:
    if not (item or (category and not name)):
        which = f"of the list {name!r} has no item" if name else "has neither item nor category"
        raise HabitusError(f"A row {which} in the table of targets. Fill it in, or remove the row.")
    if capacity and not capacity.isdecimal():
        raise HabitusError(
            f"The capacity of {name or item or category!r} is {capacity!r}. Give a whole number of "
            "users, or leave it empty."
        )
    most = int(capacity) if capacity else None
    if not item:
        return Target("category", str(category), capacity=most)
    if name:
        return Target("list", name, (item,), category, most)
    return Target("item", item, (), category, most)


def _merged(first: Target, other: Target) -> Target:
    """A list's next row; or a row that is repeated."""
    capacities = {first.capacity, other.capacity} - {None}
    if len(capacities) > 1 or (first.kind != "list" and first != other):
        raise HabitusError(
            f"The rows for {first.name!r} in the table of targets disagree. Give it one "
            + ("capacity." if first.kind == "list" else "row.")
        )
    return replace(
        first,
        members=tuple(dict.fromkeys(first.members + other.members)),
        category=first.category or other.category,
        capacity=next(iter(capacities), None),
    )

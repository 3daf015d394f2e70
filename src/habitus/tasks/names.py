"""Finds a name that the user has typed among the log's."""

import difflib

from habitus.errors import HabitusError
from habitus.store.parts import CHUNK_ROWS
from habitus.store.store import Store


def find_code(store: Store, field: str, name: str) -> int:
    if code := store.code(field, name):
        return code
    raise unknown_name(store, field, name)


def unknown_name(store: Store, field: str, name: str, remedy: str = "") -> HabitusError:
    names = store.names(field)[:CHUNK_ROWS].to_pylist()
    if not names:
        return HabitusError(f"The log has no {field} column, so no {field} {name!r}.")
    folded = {known.casefold(): known for known in names}
    nearest = [folded[n] for n in difflib.get_close_matches(name.casefold(), folded, 5, cutoff=0)]
    return HabitusError(
        f"The log has no {field} {name!r}. The nearest are {', '.join(map(repr, nearest))}.{remedy}"
    )


def refuse_category(store: Store, task: str, name: str) -> None:
    """Taken for an item that nobody has, a category would have its own buyers as adopters."""
    if not store.code("item", name):
        for category in store.names("category").to_pylist():
            if category.casefold() == name.casefold():
                raise HabitusError(
                    f"{category!r} is a category, and not an item. Ask about all its items with "
                    f"{f'{task}-category:{category}'!r}, or in the column `category` of --targets."
                )

"""Removes users from a store, bytes included."""

from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from habitus.events.merging import merge
from habitus.events.parts import STORE_FORMAT
from habitus.events.store import Store
from habitus.events.user_tables import read_user_table
from habitus.outputs import PathLike
from habitus.staging import only_writer

OUT_OF_REACH = [
    "the log's own files, from which ingesting or appending would bring them back",
    "the weights and vocabularies of models trained on their events",
    "vectors, audiences and reports already written",
    "copies and backups of the store, and a server that is running on it",
    "disk blocks that the file system has freed but not yet reused",
]


def forget(store: Store | PathLike, users: Any, *, encoding: str | None = None) -> dict[str, Any]:
    """Writes the store anew without `users` (ids, or a table or file), and deletes the old files.

    Items and other names that only they had go too.
    """
    folder = store.folder if isinstance(store, Store) else Path(store)
    column = Store(folder).parts[0].manifest["reading"]["columns"]["user"]
    keys = read_user_table(
        users, "list of users", {"columns": {"user": column}, "encoding": encoding}
    ).keys.unique()
    with only_writer(folder):
        before = Store(folder)
        found = {
            key
            for part in before.parts
            for key in keys.filter(pc.is_in(keys, part.tables["users"]["key"])).to_pylist()
        }
        # Even if none is found, since a part that a killed append left may hold them.
        with STORE_FORMAT.write(folder) as (new, manifest):
            manifest |= merge(before.parts, new, without=keys)
        events = len(Store(folder))
    return {
        "store": str(folder),
        "users_removed": len(found),
        "users_not_found": len(keys) - len(found),
        "events_removed": len(before) - events,
        "events": events,
        "not_reached": OUT_OF_REACH,
    }

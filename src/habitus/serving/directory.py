"""The users of a log who can be looked up."""

from fastapi import HTTPException

from habitus.history.window import HistoryWindow, resolve_cutoff
from habitus.instants import Instant
from habitus.store.store import Store


class Directory:
    """Those with an event before the cutoff, in the store's order."""

    def __init__(self, store: Store, at: Instant | None) -> None:
        self.cutoff = resolve_cutoff(store, at)
        users = store.users.filter(HistoryWindow.before(store, self.cutoff).lengths > 0)
        self.ids = users["user"].combine_chunks()
        self._rows = {key: row for row, key in enumerate(users["key"].to_pylist())}

    def row(self, user: str) -> int:
        if user not in self._rows:
            raise HTTPException(404, "The log has no event of this user before the cutoff.")
        return self._rows[user]

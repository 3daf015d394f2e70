"""The users of a log who can be looked up."""

import numpy as np
from fastapi import HTTPException

from habitus.history.window import HistoryWindow, resolve_cutoff
from habitus.instants import Instant
from habitus.store.store import Store


class Directory:
    """Those with an event before the cutoff, in the store's order."""

    def __init__(self, store: Store, at: Instant | None) -> None:
        self.cutoff = resolve_cutoff(store, at)
        self.indices = np.flatnonzero(HistoryWindow.before(store, self.cutoff).lengths)
        users = store.users.take(self.indices)
        self.ids = users["user"].combine_chunks()
        self._rows = {key: row for row, key in enumerate(users["key"].to_pylist())}

    def __contains__(self, user: str) -> bool:
        return user in self._rows

    def row(self, user: str) -> int:
        if user not in self:
            raise HTTPException(404, "The log has no event of this user before the cutoff.")
        return self._rows[user]

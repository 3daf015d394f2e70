"""Reads a list of wanted users, with perhaps a cutoff for each."""

import os
from typing import Any

import pyarrow as pa

from habitus.errors import HabitusError
from habitus.events.columns import Roles
from habitus.events.logs import ReadOptions, report_columns
from habitus.events.rows import check_rows
from habitus.events.sql import connect, one_row
from habitus.events.store import Store
from habitus.events.tables import open_tables, user_type


def read_wanted(users: Any, store: Store, options: ReadOptions) -> pa.Table:
    """Returns `user` as given, `key` and perhaps `at` in microseconds, in the order given.

    `users` is a file, a table or a sequence of ids.
    """
    if not isinstance(users, str | os.PathLike) and not hasattr(users, "columns"):
        try:
            users = pa.table({"user": pa.array(users)})
        except (pa.ArrowException, TypeError) as error:
            raise HabitusError(f"`users` should hold ids of one type: {error}") from None
    named = options.get("columns") or {}
    # The file may call its ids what the log calls them.
    roles = Roles(("user",), ("at",), {}, {"user": named.get("user", "")})
    with connect() as db:
        tables = open_tables(db, users, roles)
        rows = check_rows(db, tables, options.get("time_format"), False) if tables else None
        if not rows or not rows.count:
            raise HabitusError("The list of users is empty.")
        report_columns(tables[0].columns)
        at = ', "at"' if "at" in rows.roles else ""
        db.execute(f'CREATE TABLE wanted AS SELECT "user" AS key {at} FROM checked')
        db.register("known", store.users.slice(0, 1))
        (in_log,) = one_row(db, 'SELECT typeof("user") FROM known')
        kind = user_type(db, tables, "wanted", guess=in_log)
        return db.sql(f'SELECT key::{kind} AS "user", * FROM wanted').to_arrow_table()

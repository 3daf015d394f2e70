"""A few events as a store in memory, in well under the time that DuckDB takes to start."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from habitus.schema import NO_TIME, SCHEMA, Field
from habitus.store.parts import Part, schema_entries
from habitus.store.store import Store

INTEGRAL = r"-?\d+\.0"  # how pandas saves a column of whole numbers that has nulls
FLAGS = ("True", "TRUE", "False", "FALSE")  # which a further column holds in lower case
FORMULA = r"'*[=+\-@\t\r]"  # starts an id that Habitus's CSV writes behind a further '


def id_key(given: str | float | None) -> str:
    """As `sql.id_text`: 42, 42.0 and '42' are one id. A missing one is ''."""
    if isinstance(given, float) and given.is_integer():
        return str(int(given))
    return "" if given is None else str(given)


def name_key(given: str | float | None) -> str:
    """As `cells.name_text`."""
    text = (
        "" if given == r"\N" else str(given).lower() if isinstance(given, bool) else id_key(given)
    )
    is_integer = text.endswith(".0") and re.fullmatch(INTEGRAL, text)
    return text[:-2] if is_integer else unicodedata.normalize("NFC", text)


def store_of(
    times: np.ndarray, columns: Mapping[str, Sequence[Any]], further: Sequence[Field] = ()
) -> Store:
    """What `ingest` makes of these microseconds, and of the schema's other fields and some
    `further` ones. Each of `columns` is under its field's name; a date is microseconds, or None.

    Users stay in the order in which they first appear.
    """
    key_of = {user: id_key(user) for user in dict.fromkeys(columns["user"])}
    indices = {key: index for index, key in enumerate(dict.fromkeys(key_of.values()))}
    users = _coded(columns["user"], {user: indices[key] for user, key in key_of.items()})
    arrays, tables = {"time": times}, {"users": pa.table({"key": pa.array(indices, pa.string())})}
    if all(isinstance(user, int) and abs(user) < 2**63 for user in key_of):  # as SQL will see them
        tables["users"] = tables["users"].append_column("user", pa.array(key_of, pa.int64()))
    schema = SCHEMA.with_further(further)
    for field in schema.categorical:
        name_of = {given: name_key(given) for given in set(columns[field])}
        code_of = {name: code for code, name in enumerate(sorted({"", *name_of.values()}))}
        arrays[field] = _coded(columns[field], {k: code_of[name] for k, name in name_of.items()})
        events = np.bincount(arrays[field])[1:]
        tables[field] = pa.table(
            [pa.array(list(code_of)[1:], pa.string()), events], ["name", "events"]
        )
    for field in schema.numeric:
        with np.errstate(over="ignore"):
            values = np.array(columns[field], float).astype(schema[field].dtype())
        arrays[field] = np.where(np.isfinite(values), values, np.float32("nan"))
    for name in (field.name for field in further if field.type == "time"):
        arrays[name] = np.array([NO_TIME if time is None else time for time in columns[name]])
    order = np.lexsort([*(arrays[name] for name in reversed(schema.stored)), users])
    arrays = {name: column[order] for name, column in arrays.items()}
    arrays["offsets"] = np.append(0, np.bincount(users).cumsum())
    span: dict[str, Any] = {"first_time": int(times.min()), "last_time": int(times.max())}
    return Store.of_part(Part(span | schema_entries(schema, ()), arrays, tables))


def _coded(cells: Sequence[Any], codes: Mapping[Any, int]) -> np.ndarray:
    return np.fromiter(map(codes.__getitem__, cells), np.int64, len(cells))

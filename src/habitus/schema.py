"""The columns of a log. Reading, storing, appending and serving all loop over `SCHEMA`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Field:
    """One column. Its name is its role, as in `--column ROLE=NAME`."""

    name: str
    type: Literal["id", "time", "category", "number"]
    description: str
    # Other headers that are taken for it, in lower case and without punctuation. Each string is a
    # tier of them: one in an earlier tier wins, and two in one tier are a tie.
    aliases: tuple[str, ...] = ()
    # Far above real use: more different values than this mean an id column in the wrong role.
    max_distinct: int | None = None
    holds_ids: bool = False  # so a number that has been rounded is refused

    def dtype(self, distinct: int = 0) -> np.dtype:
        """As stored: microseconds, a float that is NaN if missing, or a code from 1 that is 0."""
        if self.type == "category":
            return np.min_scalar_type(distinct)
        return np.dtype(np.float32 if self.type == "number" else np.int64)


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]

    def __getitem__(self, name: str) -> Field:
        return {field.name: field for field in self.fields}[name]

    @cached_property
    def required(self) -> tuple[str, ...]:
        return self._of_type("id") + self._of_type("time")

    @cached_property
    def categorical(self) -> tuple[str, ...]:
        return self._of_type("category")

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        return self._of_type("number")

    @cached_property
    def optional(self) -> tuple[str, ...]:
        """In the order in which they sort a user's events of equal time."""
        return self.categorical + self.numeric

    @cached_property
    def stored(self) -> tuple[str, ...]:
        """Those with an array in a store, which keeps users as offsets."""
        return self._of_type("time") + self.optional

    def _of_type(self, wanted: str) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields if field.type == wanted)


SCHEMA = Schema((
    Field("user", "id", "Who did it.", holds_ids=True, aliases=(
        "userid uid customerid clientid visitorid playerid memberid accountid deviceid "
        "householdid studentid distinctid",
        "customer client visitor player member username",
    )),
    Field("time", "time", "When: ISO text, or epoch s, ms, µs or ns.", aliases=(
        "timestamp eventtime eventtimestamp datetime ts occurredat transactiontimestamp",
        "date eventdate createdat transactiondate orderdate invoicedate",
    )),
    Field("source", "category", "The app or service that logged it.", max_distinct=256, aliases=(
        "eventsource sourcename",
    )),
    Field("action", "category", "What was done, such as a click.", max_distinct=10_000, aliases=(
        "eventtype actiontype eventname operation behavior behaviour behaviortype",
        "event",
    )),
    Field("item", "category", "What it was done to, such as a game.", holds_ids=True, aliases=(
        "itemid appid productid gameid movieid articleid contentid sku",
        "itemname app appname product productname game gamename packagename",
    )),
    Field("category", "category", "The item's group, such as a genre.", aliases=(
        "categoryid itemcategory appcategory productcategory",
        "categoryname genre",
    )),
    Field("value", "number", "An amount, such as a price.", aliases=("amount eventvalue",)),
))  # fmt: skip

"""The columns of a log: those of `SCHEMA`, which have roles, and a log's own further ones."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Literal

import numpy as np

type FieldType = Literal["id", "time", "category", "number", "text"]  # text is stored as a category

NO_TIME = -(2**63) + 1  # in a further column of dates
# The roles that a further column may be given, besides "drop", and how each is stored.
STORED_AS: dict[str, FieldType] = {
    "number": "number", "category": "category", "text": "category", "date": "time",
}  # fmt: skip
MISSING: dict[str, np.generic] = {
    "number": np.float32("nan"),
    "time": np.int64(NO_TIME),
    "category": np.uint8(0),
}


@dataclass(frozen=True)
class Field:
    """One column. Its name is its role, as in `--column ROLE=NAME`; or a `further_name`."""

    name: str
    type: FieldType
    description: str = ""
    # Other headers that are taken for it, in lower case and without punctuation. Each string is a
    # tier of them: one in an earlier tier wins, and two in one tier are a tie.
    aliases: tuple[str, ...] = ()
    # Far above real use: more different values than this mean an id column in the wrong role.
    max_distinct: int | None = None
    holds_ids: bool = False  # so a number that has been rounded is refused
    title: str = ""  # only a further column has one: its own name, in messages, SQL and requests
    stated: str = ""  # the role that the user gave it, if any
    is_trusted: bool = False  # the user vouches that it is safe to learn from

    @property
    def role(self) -> str:
        """Of a further column, as `--role` has it."""
        return self.stated or self.type.replace("time", "date")

    def to_json(self) -> dict[str, object]:
        """All that a further field has. `Field(**saved)` reads it."""
        return {
            key: getattr(self, key) for key in ("name", "type", "title", "stated", "is_trusted")
        }

    def dtype(self, distinct: int = 0) -> np.dtype:
        """As stored: microseconds, a float that is NaN if missing, or a code from 1 that is 0."""
        if self.type in ("category", "text"):
            return np.min_scalar_type(distinct)
        return np.dtype(np.float32 if self.type == "number" else np.int64)


def words_of(title: str) -> list[str]:
    """In lower case, from "orderID", "order_id" or "Order Id"."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", title).casefold())


def further_name(title: str) -> str:
    """One that is safe for a file, a tensor or a SQL column, whatever the title's case."""
    folded = unicodedata.normalize("NFC", title.strip()).casefold()
    digest = blake2b(folded.encode(), digest_size=4).hexdigest()
    return f"x_{re.sub('[^a-z0-9]', '', folded)[:24]}_{digest}"


def is_further(name: str) -> bool:
    return name.startswith("x_")


def further_field(title: str, field_type: FieldType) -> Field:
    return Field(further_name(title), field_type, title=title)


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]

    def __getitem__(self, name: str) -> Field:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def with_further(self, fields: Iterable[Field]) -> "Schema":
        """In the order of their names. Of two with one name, the later stands."""
        further = {field.name: field for field in (*self.further, *fields)}
        if not further:
            return self
        own = (field for field in self.fields if not field.title)
        return Schema((*own, *(further[name] for name in sorted(further))))

    @cached_property
    def further(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.title)

    @cached_property
    def required(self) -> tuple[str, ...]:
        return self._with_roles(self._of_type("id") + self._of_type("time"))

    @cached_property
    def categorical(self) -> tuple[str, ...]:
        return self._of_type("category") + self._of_type("text")

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        return self._of_type("number")

    @cached_property
    def optional(self) -> tuple[str, ...]:
        """In the order in which they sort a user's events of equal time."""
        further = tuple(field.name for field in self.further)
        return self._with_roles(self.categorical + self.numeric) + further

    @cached_property
    def stored(self) -> tuple[str, ...]:
        """Those with an array in a store, which keeps users as offsets."""
        return self._with_roles(self._of_type("time")) + self.optional

    @cached_property
    def _by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    def _with_roles(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if not self[name].title)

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
        "stockcode productcode itemcode",
    )),
    Field("category", "category", "The item's group, such as a genre.", aliases=(
        "categoryid itemcategory appcategory productcategory",
        "categoryname genre",
    )),
    Field("value", "number", "An amount, such as a price.", aliases=("amount eventvalue",)),
))  # fmt: skip

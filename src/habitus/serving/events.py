"""The events in a request: their shape, and the store that is made of them."""

from asyncio import CancelledError
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, NotRequired, Self, TypedDict

import numpy as np
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import (
    ConfigDict,
    Field,
    StrictFloat,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
    with_config,
)
from starlette.requests import ClientDisconnect

from habitus.errors import HabitusError
from habitus.instants import format_instant, parse_instant
from habitus.schema import SCHEMA
from habitus.serving.app import answer
from habitus.store.in_memory import id_key, store_of
from habitus.store.parts import LONGEST_NAME
from habitus.store.store import Store

MAX_USERS = 1000
NEVER = parse_instant("9999-01-01")
IN_ORDER = Field(union_mode="left_to_right")  # the types are strict, so the first to fit is right
Text = Annotated[StrictStr, Field(max_length=LONGEST_NAME)]
Id = Annotated[Annotated[Text, Field(min_length=1)] | StrictInt, IN_ORDER]
Name = (
    Annotated[Text | StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)], IN_ORDER]
    | None
)
Time = Annotated[StrictStr | StrictInt | StrictFloat, IN_ORDER]
Cutoff = Annotated[Time | None, Field(description="The cutoff.")]


JSON_TYPES = {"id": Id, "time": Time, "category": Name, "number": float | None}


def _key_type(name: str) -> Any:
    json_type, description = JSON_TYPES[SCHEMA[name].type], SCHEMA[name].description
    described = Annotated[json_type, Field(description=description)]  # type: ignore[valid-type]
    return described if name in SCHEMA.required else NotRequired[described]


# Other keys are forbidden, since a misspelt one would silently change the answer.
Event = with_config(ConfigDict(extra="forbid"))(
    TypedDict("Event", {f.name: _key_type(f.name) for f in SCHEMA.fields})  # type: ignore[operator]
)


@with_config(ConfigDict(extra="forbid"))
class Events(TypedDict):
    events: Annotated[list[Event], Field(min_length=1)]  # type: ignore[valid-type]
    at: NotRequired[Cutoff]


class Histories(NamedTuple):
    store: Store
    ids: list[int | str]  # as they were given, in the store's order
    cutoff: int

    @classmethod
    def of(cls, request: Events, earliest_default: int | None = None) -> Self:
        if not request.get("events"):  # a store cannot be empty, so it gets an event of nobody's
            filler = {"user": 0, "time": format_instant((earliest_default or 0) - 1)}
            return cls.of(request | {"events": [filler]}, earliest_default)._replace(ids=[])
        events: list[Any] = request["events"]
        columns = {name: [e.get(name) for e in events] for name in ("user", *SCHEMA.optional)}
        ids = {id_key(user): user for user in dict.fromkeys(columns["user"])}
        check_user_count(len(ids))
        store = store_of(np.array([parse_instant(event["time"]) for event in events]), columns)
        if (at := request.get("at")) is not None:
            cutoff = parse_instant(at)
        else:
            cutoff = max(store.last_time + 1, earliest_default or store.last_time)
        if cutoff >= NEVER:
            raise HabitusError("A time in 9999 stands for never. Give the real one.")
        return cls(store, list(ids.values()), cutoff)


def check_user_count(count: int) -> None:
    if count > MAX_USERS:
        raise HTTPException(413, f"The limit is {MAX_USERS:,} users.")


def add_post(
    app: FastAPI, path: str, request_type: Any, response_type: Any, respond: Callable[[Any], Any]
) -> None:
    """The body is parsed and checked in one pass, where FastAPI would take two."""
    body = TypeAdapter(request_type)
    schema = body.json_schema()
    for field in schema["properties"].values():  # the description has no place for `$defs`
        if "$ref" in field.get("items", ()):
            field["items"] = schema["$defs"][field["items"]["$ref"].rpartition("/")[2]]
    del schema["$defs"]
    described = {
        "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}
    }

    @app.post(
        path,
        name=respond.__name__,
        description=respond.__doc__,
        response_model=response_type,
        openapi_extra=described,
    )
    async def route(request: Request) -> Response:
        try:
            parsed = body.validate_json(await request.body())
        except ValidationError as error:
            raise RequestValidationError(error.errors(include_input=False)) from None
        except (ClientDisconnect, CancelledError):  # the client has gone, or the server is going
            return Response(status_code=400)
        return answer(respond(parsed))

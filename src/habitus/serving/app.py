"""The routes, and the shapes of their requests and answers."""

from asyncio import CancelledError
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, TypedDict
from urllib.parse import unquote_to_bytes

import numpy as np
import pyarrow as pa
from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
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
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.instants import format_instant, parse_instant
from habitus.model.neighbours import directions, nearest
from habitus.model.trained import Model
from habitus.model.vectors import LATER_MODEL
from habitus.schema import SCHEMA
from habitus.serving.docs import add_docs
from habitus.serving.guard import Guard
from habitus.store.in_memory import id_key, store_of
from habitus.store.parts import LONGEST_NAME

MAX_USERS, MAX_NEIGHBOURS = 1000, 1000
# FastAPI's own spans hold each request's path, and with it a user's id.
NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
NEVER = parse_instant("9999-01-01")
IN_ORDER = Field(union_mode="left_to_right")  # the types are strict, so the first to fit is right
Text = Annotated[StrictStr, Field(max_length=LONGEST_NAME)]
Id = Annotated[Annotated[Text, Field(min_length=1)] | StrictInt, IN_ORDER]
Name = (
    Annotated[Text | StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)], IN_ORDER]
    | None
)
Time = Annotated[StrictStr | StrictInt | StrictFloat, IN_ORDER]


JSON_TYPES = {"id": Id, "time": Time, "category": Name, "number": float | None}


def _key_type(name: str) -> Any:
    json_type, description = JSON_TYPES[SCHEMA[name].type], SCHEMA[name].description
    described = Annotated[json_type, Field(description=description)]  # type: ignore[valid-type]
    return described if name in SCHEMA.required else NotRequired[described]


# Other keys are forbidden, since a misspelt one would silently change the vector.
Event = with_config(ConfigDict(extra="forbid"))(
    TypedDict("Event", {f.name: _key_type(f.name) for f in SCHEMA.fields})  # type: ignore[operator]
)


@with_config(ConfigDict(extra="forbid"))
class Events(TypedDict):
    events: Annotated[list[Event], Field(min_length=1)]  # type: ignore[valid-type]
    at: NotRequired[Annotated[Time | None, Field(description="By default, after the last event.")]]


class UserVector(TypedDict):
    user: int | str
    embedding: list[float]


class Provenance(TypedDict):
    model: str
    at: str


class Vectors(Provenance):
    users: list[UserVector]


class StoredVector(Provenance, UserVector): ...


class Neighbour(TypedDict):
    user: int | str
    score: float


class Neighbours(Provenance):
    users: list[Neighbour]


@dataclass(frozen=True)
class Directory:
    """Every user's vector at one cutoff."""

    ids: pa.Array
    rows: dict[str, int]  # by the id's text
    vectors: np.ndarray
    at: int


def make_app(
    model: Model,
    directory: Directory | None,
    token: str | None,
    most_bytes: int,
    allow_later_model: bool = False,
) -> FastAPI:
    # Routes are async, and so run one at a time: each is too short to be worth a thread.
    app = FastAPI(
        title="Habitus", version=model.id, docs_url=None, redoc_url=None, telemetry=NO_TELEMETRY
    )
    registry = CollectorRegistry()
    app.add_middleware(Guard, token=token, most_bytes=most_bytes, registry=registry)
    if directory:
        _add_lookups(app, model, directory)

    # The body is parsed and checked in one pass, where FastAPI would take two.
    body = TypeAdapter(Events)
    schema = body.json_schema()
    schema["properties"]["events"]["items"] = schema.pop("$defs")["Event"]
    described = {
        "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}
    }

    @app.post("/embed", response_model=Vectors, openapi_extra=described)
    async def embed(request: Request) -> Response:
        """The vector of each user in `events`, from those of their events that are before `at`."""
        try:
            events = body.validate_json(await request.body())
        except ValidationError as error:
            raise RequestValidationError(error.errors(include_input=False)) from None
        except (ClientDisconnect, CancelledError):  # the client has gone, or the server is going
            return Response(status_code=400)
        return _answer(embed_events(model, events, allow_later_model))

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok", "model": model.id}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """In Prometheus's format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HabitusError)
    async def explain(request: Request, error: HabitusError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(RequestValidationError)
    async def explain_shape(request: Request, error: RequestValidationError) -> Response:
        """Without the input, which may be large or not even valid JSON."""
        faults = [
            {"loc": fault["loc"], "msg": fault["msg"], "type": fault["type"]}
            for fault in error.errors()[:5]
        ]
        return JSONResponse({"detail": faults}, 422)

    add_docs(app, token is not None)
    return app


def embed_events(model: Model, request: Events, allow_later_model: bool) -> dict[str, Any]:
    events: list[Any] = request["events"]
    columns = {name: [event.get(name) for event in events] for name in ("user", *SCHEMA.optional)}
    ids = {id_key(user): user for user in dict.fromkeys(columns["user"])}
    if len(ids) > MAX_USERS:
        raise HTTPException(413, f"The limit is {MAX_USERS:,} users.")
    store = store_of(np.array([parse_instant(event["time"]) for event in events]), columns)
    if not model.vocabulary.translation(store, "source")[store.source_codes].any():
        known = ", ".join(map(repr, model.vocabulary.sources))
        raise HabitusError(f"No event is from a source that the model knows: {known}.")
    at = request.get("at")
    cutoff = store.last_time + 1 if at is None else parse_instant(at)
    if cutoff >= NEVER:
        raise HabitusError("A time in 9999 stands for never. Give the real one.")
    if at is not None and not allow_later_model:
        model.check_fair(store, cutoff, remedy=LATER_MODEL)
    vectors = model.apply(HistoryWindow.before(store, cutoff), "cpu").tolist()
    users = [{"user": user, "embedding": v} for user, v in zip(ids.values(), vectors, strict=True)]
    return {"users": users, "model": model.id, "at": format_instant(cutoff)}


def _add_lookups(app: FastAPI, model: Model, directory: Directory) -> None:
    provenance = {"model": model.id, "at": format_instant(directory.at)}
    units = directions(directory.vectors)

    def row_of(user: str) -> int:
        if user not in directory.rows:
            raise HTTPException(404, "The log has no event of this user before the cutoff.")
        return directory.rows[user]

    @app.get("/users/{id:path}/similar", response_model=Neighbours)
    async def similar(
        request: Request, id: str, top: Annotated[int, Query(ge=1, le=MAX_NEIGHBOURS)] = 20
    ) -> Response:
        """The nearest users, by cosine."""
        # Routes are matched once the path is decoded, when a slash in an id looks like any other.
        if unquote_to_bytes(request.scope["raw_path"].rpartition(b"/")[2]) != b"similar":
            return await user(f"{id}/similar")
        best, scores = nearest(units, np.array([row_of(id)]), top)
        pairs = zip(directory.ids.take(best).to_pylist(), scores.tolist(), strict=True)
        return _answer(
            {"users": [{"user": user, "score": score} for user, score in pairs], **provenance}
        )

    @app.get("/users/{id:path}", response_model=StoredVector)
    async def user(id: str) -> Response:
        """The vector from the log that the server was started with."""
        row = row_of(id)
        found = {"user": directory.ids[row].as_py(), "embedding": directory.vectors[row].tolist()}
        return _answer(found | provenance)


def _answer(content: Any) -> Response:
    """Not through the response model, which would check every float."""
    return Response(to_json(content), media_type="application/json")

"""The routes of a model, and the shapes of their answers."""

from collections.abc import Callable
from typing import Annotated, Any, TypedDict
from urllib.parse import unquote_to_bytes

import numpy as np
from fastapi import FastAPI, Query, Request, Response
from torch import Tensor

from habitus.errors import HabitusError
from habitus.history.batch import Batch
from habitus.history.window import HistoryWindow
from habitus.instants import Instant, format_instant
from habitus.model.export import as_graph
from habitus.model.neighbours import directions, nearest
from habitus.model.trained import Model
from habitus.model.vectors import LATER_MODEL, refuse_later_model
from habitus.serving.app import answer
from habitus.serving.directory import Directory
from habitus.serving.events import Events, Histories, add_post
from habitus.store.store import Store

MAX_NEIGHBOURS = 1000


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


def add_embed(app: FastAPI, model: Model, allow_later_model: bool, onnx: bool) -> None:
    graph = as_graph(model) if onnx else None

    def embed(request: Events) -> dict[str, Any]:
        """The vector of each user in `events`, from those of their events that are before `at`.
        Without `at`, the cutoff is just after the last event."""
        return embed_events(model, request, allow_later_model, graph)

    unread = model.training.get("unused_columns", ())
    add_post(app, "/embed", Events, Vectors, embed, model.further_fields, unread)


def embed_events(
    model: Model, request: Events, allow_later_model: bool, graph: Callable[[Batch], Tensor] | None
) -> dict[str, Any]:
    store, ids, cutoff = Histories.of(request, further=model.further_fields)
    check_sources(model, store)
    if request.get("at") is not None and not allow_later_model:
        model.check_fair(store, cutoff, remedy=LATER_MODEL)
    vectors = model.apply(HistoryWindow.before(store, cutoff), "cpu", graph).tolist()
    users = [{"user": user, "embedding": v} for user, v in zip(ids, vectors, strict=True)]
    return {"users": users, "model": model.id, "at": format_instant(cutoff)}


def check_sources(model: Model, store: Store) -> None:
    if not model.vocabulary.translation(store, "source")[store.source_codes].any():
        known = ", ".join(map(repr, model.vocabulary.sources))
        raise HabitusError(f"No event is from a source that the model knows: {known}.")


def add_stored_vectors(
    app: FastAPI, model: Model, store: Store, at: Instant | None, allow_later_model: bool
) -> Directory:
    directory = Directory(store, at)
    history = HistoryWindow.before(store, directory.cutoff)
    model.check_matches(history)
    if not allow_later_model:
        refuse_later_model(model, store, directory.cutoff, at)
    vectors = model.apply(history[history.lengths > 0], None)
    provenance = {"model": model.id, "at": format_instant(directory.cutoff)}
    units = directions(vectors)

    @app.get("/users/{id:path}/similar", response_model=Neighbours)
    async def similar(
        request: Request, id: str, top: Annotated[int, Query(ge=1, le=MAX_NEIGHBOURS)] = 20
    ) -> Response:
        """The nearest users, by cosine."""
        # Routes are matched once the path is decoded, when a slash in an id looks like any other.
        if unquote_to_bytes(request.scope["raw_path"].rpartition(b"/")[2]) != b"similar":
            return await user(f"{id}/similar")
        best, scores = nearest(units, np.array([directory.row(id)]), top)
        pairs = zip(directory.ids.take(best).to_pylist(), scores.tolist(), strict=True)
        return answer(
            {"users": [{"user": user, "score": score} for user, score in pairs], **provenance}
        )

    @app.get("/users/{id:path}", response_model=StoredVector)
    async def user(id: str) -> Response:
        """The vector from the log that the server was started with."""
        row = directory.row(id)
        found = {"user": directory.ids[row].as_py(), "embedding": vectors[row].tolist()}
        return answer(found | provenance)

    return directory

"""What every server has: the guard, its health and metrics, and the form of its answers."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from pydantic_core import to_json

from habitus.errors import HabitusError
from habitus.serving.guard import Guard

# FastAPI's own spans hold each request's path, and with it a user's id.
NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)


def make_app(version: Mapping[str, str], token: str | None, most_bytes: int) -> FastAPI:
    """`version` names what is served."""
    # Routes are async, and so run one at a time: each is too short to be worth a thread.
    app = FastAPI(
        title="Habitus",
        version=" ".join(version.values()),
        docs_url=None,
        redoc_url=None,
        telemetry=NO_TELEMETRY,
    )
    registry = CollectorRegistry()
    app.add_middleware(Guard, token=token, most_bytes=most_bytes, registry=registry)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok", **version}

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

    return app


def answer(content: Any) -> Response:
    """Not through the response model, which would check every float."""
    return Response(to_json(content), media_type="application/json")

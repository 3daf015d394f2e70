"""The page at /docs, which is whole in itself and so works offline."""

from importlib.resources import files

from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from habitus.serving.guard import OPEN_PATHS

POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'"
)


def add_docs(app: FastAPI, needs_token: bool) -> None:
    """Call it last, since it fixes the description of the routes."""
    page = (files("habitus.serving") / "docs.html").read_text(encoding="utf-8")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": POLICY})

    described = app.openapi()
    if needs_token:
        described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for path in described["paths"].keys() - OPEN_PATHS:
            for operation in described["paths"][path].values():
                operation["security"] = [{"token": []}]

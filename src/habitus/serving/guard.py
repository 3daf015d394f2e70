"""What every request passes through: the token, the host, the size limit and the metrics."""

import hmac
import ipaddress
import time

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

OPEN_PATHS = ("/healthz", "/docs", "/openapi.json")  # which hold nothing about any user
BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(
        self, app: ASGIApp, token: str | None, most_bytes: int, registry: CollectorRegistry
    ) -> None:
        self.app, self.token, self.most_bytes = app, token, most_bytes
        ProcessCollector(registry=registry)
        labels = ["route", "status"]
        self.seconds = Histogram(
            "habitus_request_seconds", "Time to answer.", labels, registry=registry, buckets=BUCKETS
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, received = time.perf_counter(), 500, 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self.most_bytes:
                raise HTTPException(413, f"The limit is {self.most_bytes:,} bytes.")
            return message

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._refusal(scope) or self.app)(scope, receive_within_limit, send_and_note)
        finally:
            # The route's pattern, never its path, which holds a user's id.
            route = getattr(scope.get("route"), "path_format", "other")
            self.seconds.labels(route, status).observe(time.perf_counter() - started)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if self.token is None:
            # A web page can point its own name at 127.0.0.1, but the name still shows here.
            host = headers.get(b"host", b"localhost").decode("latin-1")
            if not is_loopback(
                host[1:].partition("]")[0] if host[:1] == "[" else host.partition(":")[0]
            ):
                return JSONResponse({"detail": "Without a token, use localhost as the host."}, 403)
        elif scope["path"] not in OPEN_PATHS:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given, self.token.encode()):
                return JSONResponse(
                    {"detail": "Give the bearer token."}, 401, {"WWW-Authenticate": "Bearer"}
                )
        return None

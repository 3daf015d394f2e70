"""Starts the server."""

import gc
import os
import socket
from collections.abc import Callable
from typing import TypedDict, Unpack

import torch

from habitus.errors import HabitusError, require_extra
from habitus.history.window import HistoryWindow, resolve_cutoff
from habitus.instants import Instant
from habitus.io.logs import Log, ReadOptions
from habitus.model.trained import Model, as_model
from habitus.model.vectors import refuse_later_model
from habitus.outputs import PathLike
from habitus.progress import console

SECONDS_TO_FINISH = 3  # that open requests have, once the server is told to stop


class ServerSummary(TypedDict):
    url: str
    model: str  # its id
    users: int  # that can be looked up


def serve(
    model: Model | PathLike,
    log: Log | None = None,
    *,
    at: Instant | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    most_bytes: int = 2**20,
    allow_later_model: bool = False,
    when_ready: Callable[[ServerSummary], None] | None = None,
    **options: Unpack[ReadOptions],
) -> None:
    """Serves a model's vectors over HTTP, until it is interrupted. It needs the extra `serve`.

    Args:
        model: A model, or its folder.
        log: Its users are embedded at the start, and can then be looked up.
        at: The cutoff for those users; by default, just after the last event.
        host: The address to listen on. Any but loopback needs a token.
        port: 0 takes any that is free.
        token: Requests must then bear it. By default, the variable HABITUS_TOKEN.
        most_bytes: The size of the largest request.
        allow_later_model: Answer at cutoffs that the model was trained past.
        when_ready: Is called once requests can be made.
        **options: How to read the log. See `ReadOptions`.

    Example:
        >>> import habitus
        >>> import http.client, json, queue, threading
        >>> events = habitus.simulate(50, days=30).events
        >>> model, ready = habitus.pretrain(events, epochs=1), queue.Queue()
        >>> def run():
        ...     habitus.serve(model, events, port=0, when_ready=ready.put)
        >>> threading.Thread(target=run, daemon=True).start()
        >>> url = ready.get(timeout=60)["url"]
        >>> client = http.client.HTTPConnection(url.removeprefix("http://"))
        >>> client.request("GET", "/users/7")
        >>> list(json.load(client.getresponse()))
        ['user', 'embedding', 'model', 'at']
        >>> client.close()
    """
    require_extra("serve")
    import uvicorn

    from habitus.serving.app import Directory, make_app
    from habitus.serving.guard import is_loopback

    token = token or os.environ.get("HABITUS_TOKEN") or None
    if not token and not is_loopback(host):
        raise HabitusError(
            f"Other machines could reach {host!r}, so it needs a bearer token. "
            "Set HABITUS_TOKEN to a long random text."
        )
    if not 0 <= port < 2**16 or most_bytes < 1:
        raise HabitusError("--port is from 0 to 65535, and --most-bytes is at least 1.")
    model, directory = as_model(model), None
    if log is not None:
        with model.open_log(log, **options) as store:
            history = HistoryWindow.before(store, cutoff := resolve_cutoff(store, at))
            model.check_matches(history)
            if not allow_later_model:
                refuse_later_model(model, store, cutoff, at)
            users = store.users.filter(history.lengths > 0)
            rows = {key: row for row, key in enumerate(users["key"].to_pylist())}
            vectors = model.apply(history[history.lengths > 0], None)
            directory = Directory(users["user"].combine_chunks(), rows, vectors, cutoff)
    app = make_app(model, directory, token, most_bytes, allow_later_model)

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family, backlog=2048) as listener:
        # asyncio sets this only on its own sockets. Without it, each answer waits 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        console.print(f"Serving {url}, described at {url}/docs")
        if when_ready:
            when_ready(
                {"url": url, "model": model.id, "users": len(directory.rows) if directory else 0}
            )
        torch.set_num_threads(1)  # a request is too small to share out
        gc.freeze()  # so that no request waits for a pass over all that has been loaded
        # Paths hold users' ids, so there is no access log.
        config = uvicorn.Config(
            app,
            access_log=False,
            log_level="warning",
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=SECONDS_TO_FINISH,
        )
        uvicorn.Server(config).run([listener])

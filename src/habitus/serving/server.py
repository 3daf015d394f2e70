"""Starts the server."""

import gc
import os
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, NotRequired, TypedDict, Unpack

import torch

from habitus.errors import HabitusError, require_extra
from habitus.instants import Instant
from habitus.io.item_tables import read_items
from habitus.io.logs import Log, ReadOptions, TableLike
from habitus.io.opening import open_log
from habitus.model.trained import Model, as_model
from habitus.outputs import PathLike
from habitus.prediction.folder import PREDICTOR_FORMAT, RECOMMENDER_FORMAT
from habitus.prediction.predictor import BasePredictor, RequestScorer
from habitus.prediction.recommending.options import ListOptions
from habitus.prediction.recommending.recommender import Recommender
from habitus.progress import console

if TYPE_CHECKING:
    from fastapi import FastAPI

SECONDS_TO_FINISH = 3  # that open requests have, once the server is told to stop


class ServerSummary(TypedDict):
    url: str
    model: str | None  # its id. A predictor or a recommender may have none
    tasks: NotRequired[list[str]]  # of a predictor
    items: NotRequired[int]  # that a recommender can offer
    users: int  # that can be looked up


def serve(
    model: BasePredictor | Recommender | Model | PathLike,
    log: Log | None = None,
    *,
    at: Instant | None = None,
    reasons: int = 0,
    profile: TableLike | None = None,
    top: int | None = None,
    new: bool = False,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    most_bytes: int = 2**20,
    allow_later_model: bool = False,
    onnx: bool = False,
    when_ready: Callable[[ServerSummary], None] | None = None,
    **options: Unpack[ReadOptions],
) -> None:
    """Serves scores, lists or vectors over HTTP, until interrupted. It needs the extra `serve`.

    Args:
        model: A fitted `Predictor` for scores, a fitted `Recommender` for lists of items, or a
            model for vectors; or the folder of one.
        log: Its users' answers are worked out at the start, and can then be looked up.
        at: The cutoff for those users; by default, just after the last event.
        reasons: How many reasons to keep for each of those users' scores or items.
        profile: Those users' attributes, if the predictor was fitted with some.
        top: How many items those users' lists have; by default, 10.
        new: Leave out of their lists the items that they have used.
        host: The address to listen on. Any but loopback needs a token.
        port: 0 takes any that is free.
        token: Requests must then bear it. By default, the variable HABITUS_TOKEN.
        most_bytes: The size of the largest request.
        allow_later_model: Answer at cutoffs that the model was trained past.
        onnx: Answer `POST /embed` through the model's ONNX graph, which is faster, and takes some
            seconds to make at the start. It needs the extra `onnx`.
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
    from habitus.serving import lists, scores, vectors
    from habitus.serving.app import make_app
    from habitus.serving.docs import add_docs
    from habitus.serving.guard import is_loopback

    token = token or os.environ.get("HABITUS_TOKEN") or None
    if not token and not is_loopback(host):
        raise HabitusError(
            f"Other machines could reach {host!r}, so it needs a bearer token. "
            "Set HABITUS_TOKEN to a long random text."
        )
    if not 0 <= port < 2**16 or most_bytes < 1:
        raise HabitusError("--port is from 0 to 65535, and --most-bytes is at least 1.")
    if isinstance(model, str | os.PathLike) and PREDICTOR_FORMAT.describes(model):
        model = BasePredictor.load(model)
    elif isinstance(model, str | os.PathLike) and RECOMMENDER_FORMAT.describes(model):
        model = Recommender.load(model)
    given = {"reasons": bool(reasons), "profile": profile is not None, "top": top is not None}
    if log is None and options.get("items") is not None:
        raise HabitusError("--items is read with a log. Give one, or leave the option out.")
    _check_suit(given | {"new": new}, model, has_log=log is not None)
    if onnx and isinstance(model, BasePredictor | Recommender):
        raise HabitusError("--onnx is for a model's vectors. Leave it out for scores or lists.")
    directory, summary = None, ServerSummary(url="", model=None, users=0)
    if isinstance(model, BasePredictor):
        about, scorer = model.summary(), RequestScorer(model, allow_later_model)
        summary["model"], summary["tasks"] = about["model"], [t["task"] for t in about["tasks"]]
        app = make_app({"until": about["until"]}, token, most_bytes)
        if log is not None:
            options = model._reading(options)
            with open_log(log, **options) as store:
                directory = scores.add_stored_scores(
                    app, model, store, at, reasons, profile, allow_later_model, options
                )
        scores.add_predict(app, scorer, directory.cutoff if directory else None)
    elif isinstance(model, Recommender):
        described, catalogue = model.summary(), model._fit.catalogue
        options = model._with_items(options)
        items = read_items(options)
        app = make_app({"until": described["until"]}, token, most_bytes)
        if log is not None:
            stored = ListOptions(ListOptions.top if top is None else top, new, reasons=reasons)
            options = model._reading(options)
            with open_log(log, **options) as store:
                directory, catalogue = lists.add_stored_lists(
                    app, model, store, at, stored, allow_later_model, items
                )
        cutoff = (directory or catalogue).cutoff
        lists.add_recommend(app, model, catalogue, cutoff, allow_later_model, items)
        summary["model"] = described["model"]
        summary["items"] = len(catalogue.item_names)
    else:
        model = as_model(model)
        summary["model"], app = model.id, make_app({"model": model.id}, token, most_bytes)
        if log is not None:
            with model.open_log(log, **options) as store:
                directory = vectors.add_stored_vectors(app, model, store, at, allow_later_model)
        vectors.add_embed(app, model, allow_later_model, onnx)
    add_docs(app, token is not None)
    summary["users"] = len(directory.ids) if directory else 0
    _run(app, host, port, lambda url: when_ready(summary | {"url": url}) if when_ready else None)


def _check_suit(is_given: dict[str, bool], served: object, has_log: bool) -> None:
    suited = {
        "reasons": (BasePredictor, Recommender),
        "profile": (BasePredictor,),
        "top": (Recommender,),
        "new": (Recommender,),
    }
    for option, kinds in suited.items():
        if is_given[option] and not (has_log and isinstance(served, kinds)):
            names = " or a ".join("recommender" if k is Recommender else "predictor" for k in kinds)
            raise HabitusError(f"--{option} is for a log's users, and needs a log and a {names}.")


def _run(app: "FastAPI", host: str, port: int, when_ready: Callable[[str], None]) -> None:
    import uvicorn

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family, backlog=2048) as listener:
        # asyncio sets this only on its own sockets. Without it, each answer waits 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        console.print(f"Serving {url}, described at {url}/docs")
        when_ready(url)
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
        try:
            uvicorn.Server(config).run([listener])
        finally:
            gc.unfreeze()  # or what the ONNX exporter loaded is reported as leaked at exit

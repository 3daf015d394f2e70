"""A model's vectors from the real server, and what all servers share."""

import json
import socket
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from browsers import open_browser
from logs import CUTOFF, QUICK, matrix
from selenium.webdriver.support.wait import WebDriverWait
from servers import running

import habitus
from habitus import HabitusError

AT, ODD_USER, TOKEN = "2023-07-21T00:00:00Z", "secret/用户 7", "a-long-random-token"
EVENT = {"user": "secret", "time": AT, "source": "games", "item": "secret item"}
TRACED = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from habitus.cli import main
provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
trace.set_tracer_provider(provider)
main()
"""


@pytest.fixture(scope="module")
def served(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    log = log.assign(user=log.user.astype(str).replace({"7": ODD_USER, "8": "9/similar"}))
    log = pd.concat([log[:1].assign(user="0 late", time=CUTOFF), log])
    habitus.ingest(log, folder / "store")
    model = habitus.pretrain(log, output=folder / "model", until=CUTOFF, **QUICK)
    with running(folder / "model", folder / "store", "--at", AT, "--most-bytes", "400000") as ask:
        yield ask, model, log, folder


def test_posted_stored_and_batch_vectors_agree(served):
    ask, model, log, _ = served
    batch = model.embed(log, at=AT)
    expected = dict(zip(batch["user"].to_pylist(), matrix(batch), strict=True))
    events = json.loads(
        log.sample(frac=1, random_state=0).to_json(orient="records", date_format="iso")
    )
    status, answer = ask("/embed", {"events": events, "at": AT})
    assert (status, answer["model"], answer["at"]) == (200, model.id, AT)
    posted = {user["user"]: user["embedding"] for user in answer["users"]}
    assert posted.keys() == set(log.user)
    for user, vector in expected.items():
        np.testing.assert_allclose(posted[user], vector, atol=1e-4)
    np.testing.assert_allclose(
        ask(f"/users/{quote(ODD_USER, safe='')}")[1]["embedding"], expected[ODD_USER], atol=1e-4
    )
    assert ask("/users/secret")[0] == ask("/users/secret/similar")[0] == 404
    neighbours = ask(f"/users/{quote(ODD_USER)}/similar?top=4")[1]["users"]
    assert [n["user"] for n in neighbours] == habitus.similar(batch, ODD_USER, 4)[
        "user"
    ].to_pylist()


@pytest.mark.extra("onnx")
def test_the_onnx_graph_gives_the_same_vectors(log, tmp_path):
    model = habitus.pretrain(log, "lstm", output=tmp_path / "model", until=CUTOFF, dim=4, **QUICK)
    own = log[log.user == 3]
    events = json.loads(own.to_json(orient="records", date_format="iso"))
    with running(tmp_path / "model", "--onnx") as ask:
        (posted,) = ask("/embed", {"events": events, "at": AT})[1]["users"]
    np.testing.assert_allclose(posted["embedding"], matrix(model.embed(own, at=AT))[0], atol=1e-4)


@pytest.mark.parametrize(
    "body",
    [
        {"events": []},
        {"events": [EVENT | {"time": "03/04/2023 secret"}]},
        {"events": [EVENT | {"time": 1e30}]},
        {"events": [EVENT | {"time": "0001-01-01T00:00+08:00"}]},
        {"events": [EVENT | {"user": None}]},
        {"events": [EVENT | {"item": ["secret"]}]},
        {"events": [EVENT | {"item": "\ud800"}]},
        {"events": [EVENT | {"item_id": "secret"}]},
        {"events": [EVENT | {"value": "much"}]},
        {"events": [EVENT | {"source": "secret"}]},
        {"events": [EVENT], "at": "soon"},
        {"events": [EVENT], "at": "2023-07-10"},  # which the model was trained past
        {"events": [EVENT | {"time": "9999-12-31T23:59:59.999999"}]},
        '{"events": [secret',
    ],
)
def test_bad_events_get_422(served, body):
    status, answer = served[0]("/embed", body)
    assert status == 422 and answer["detail"]


def test_odd_events_get_a_finite_vector(served):
    events = [
        EVENT | {"value": float("inf"), "item": 4.0},
        EVENT | {"user": 7, "time": "9999-12-31"},
    ]
    users = served[0]("/embed", {"events": events, "at": "2023-07-22"})[1]["users"]
    assert [user["user"] for user in users] == ["secret", 7]
    assert np.isfinite([user["embedding"] for user in users]).all()


def test_large_bodies_get_413(served):
    ask, body = served[0], json.dumps({"events": [EVENT] * 4500}).encode()
    assert ask("/embed", body)[0] == ask("/embed", iter([body[:9], body[9:]]))[0] == 413
    events = [EVENT | {"user": user} for user in range(1001)]
    assert [ask("/embed", {"events": some})[0] for some in (events[1:], events)] == [200, 413]


def test_health_docs_and_metrics(served):
    ask = served[0]
    assert ask("/healthz") == (200, {"status": "ok", "model": served[1].id})
    assert {"/embed", "/users/{id}", "/users/{id}/similar"} < ask("/openapi.json")[1][
        "paths"
    ].keys()
    assert (ask("/docs")[0], ask("/users/secret")[0], ask("/secret")[0]) == (200, 404, 404)
    metrics = ask("/metrics")[1]
    assert 'habitus_request_seconds_count{route="/users/{id}",status="404"}' in metrics
    assert "secret" not in metrics
    assert ask("/users/1", Host="elsewhere.example")[0] == 403


def test_another_address_needs_a_token_and_a_token_is_checked(served, monkeypatch):
    monkeypatch.delenv("HABITUS_TOKEN", raising=False)
    # The model is absent, so this could bind nothing even if the check were gone.
    with pytest.raises(HabitusError, match="needs a bearer token"):
        habitus.serve("absent", host="0.0.0.0")
    with running(served[3] / "model", HABITUS_TOKEN=TOKEN) as ask:
        body = {"events": [EVENT]}
        assert ask("/embed", body)[0] == ask("/embed", body, Authorization="Bearer é")[0] == 401
        assert ask("/embed", body, Authorization=f"Bearer {TOKEN}")[0] == ask("/healthz")[0] == 200
        assert ask("/users/1", Authorization=f"Bearer {TOKEN}")[0] == 404


def test_a_slash_in_an_id_is_part_of_the_id(served):
    ask = served[0]
    assert ask("/users/9%2Fsimilar")[1]["user"] == "9/similar"
    assert len(ask("/users/9%2Fsimilar/similar")[1]["users"]) == 20
    assert ask("/users/10%2Fsimilar")[0] == 404


def test_the_docs_page_works_offline_with_the_token(served):
    with running(served[3] / "model", served[3] / "store", HABITUS_TOKEN=TOKEN) as ask:
        described = ask("/openapi.json")[1]
        assert described["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
        assert described["paths"]["/embed"]["post"]["security"] == [{"token": []}]
        with open_browser() as browser:
            browser.get(f"http://localhost:{ask.port}/docs")
            wait = WebDriverWait(browser, 20)
            form = wait.until(lambda b: b.find_element("name", "/users/{id}"))
            browser.find_element("id", "token").send_keys(TOKEN)
            form.find_element("tag name", "input").send_keys("9/similar\n")
            answer = wait.until(lambda _: form.find_element("tag name", "pre").text)
            assert answer.startswith('200\n{"user":"9/similar","embedding":[')
            assert browser.get_log("browser") == []


def test_no_span_holds_an_id_and_a_stalled_request_does_not_hold_up_the_exit(served):
    with running(served[3] / "model", served[3] / "store", start=("-c", TRACED)) as ask:
        assert ask("/users/secret")[0] == 404
        with socket.create_connection(("127.0.0.1", ask.port)) as stalled:
            stalled.sendall(
                b"POST /embed HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
            )
            assert ask("/healthz")[0] == 200
            ask.process.terminate()
            ask.process.wait(timeout=30)


def test_by_default_the_cutoff_is_just_after_the_last_event(served):
    assert served[0]("/embed", {"events": [EVENT]})[1]["at"] == "2023-07-21T00:00:00.000001Z"


def test_a_user_whose_events_are_all_from_the_cutoff_on_cannot_be_looked_up(served):
    assert served[0](f"/users/{quote('0 late')}")[0] == 404

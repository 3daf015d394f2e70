"""The real server, on loopback."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection


@contextmanager
def running(*arguments, start=("-m", "habitus"), **environment):
    """Yields a function that makes a request. Nothing about any user may reach the logs."""
    command = [sys.executable, *start, "serve", *arguments, "--port", "0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as server:
        try:
            address = json.loads(server.stdout.readline())["url"].removeprefix("http://")
            assert address.startswith("127.0.0.1:")

            def ask(path, body=None, **headers):
                connection = HTTPConnection(address, timeout=30)
                body = json.dumps(body) if isinstance(body, dict) else body
                headers = {"Content-Type": "application/json"} | headers
                connection.request("GET" if body is None else "POST", path, body, headers)
                response = connection.getresponse()
                text = response.read().decode()
                return response.status, json.loads(text) if text.startswith("{") else text

            ask.port, ask.process = int(address.partition(":")[2]), server
            yield ask
        finally:
            server.send_signal(signal.SIGINT)
        logs = "".join(server.communicate())
    assert "secret" not in logs and "Traceback" not in logs

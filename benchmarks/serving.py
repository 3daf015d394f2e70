"""Times the server on loopback, with the client on the same machine.

python benchmarks/serving.py [--method forecast] [--seconds 5] [--users 5000]
"""

import argparse
import asyncio
import itertools
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np
from harness import print_table

import habitus

EVENTS, ROUNDS = 200, 3  # the first, of the one user in a posted request


def request(path, body=None):
    body = b"" if body is None else json.dumps(body).encode()
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    return (
        f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        + body
    )


async def load(port, requests, connections, seconds):
    """Each answer's seconds, how many were not 200, and the last body."""
    times, errors, bodies, end = [], [], [b""], time.perf_counter() + seconds

    async def ask_until_the_end(requests):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (started := time.perf_counter()) < end:
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            bodies[0] = await reader.readexactly(int(re.search(rb"length: (\d+)", head)[1]))
            times.append(time.perf_counter() - started)
            errors.append(not head.startswith(b"HTTP/1.1 200"))
        writer.close()

    await asyncio.gather(*map(ask_until_the_end, [itertools.cycle(requests)] * connections))
    return np.array(times), sum(errors), bodies[0]


def measure(arguments, loads, seconds):
    """A row for each round of each load, on one server."""
    command = [sys.executable, "-m", "habitus", "serve", *arguments, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            port = urlsplit(json.loads(server.stdout.readline())["url"]).port
            for (name, (requests, connections)), turn in itertools.product(
                loads.items(), range(ROUNDS)
            ):
                times, errors, _ = asyncio.run(load(port, requests, connections, seconds))
                metrics = asyncio.run(load(port, [request("/metrics")], 1, 0.05))[2]
                memory = float(re.search(rb"\nprocess_resident_memory_bytes (\S+)", metrics)[1])
                yield [
                    turn + 1, name, connections, f"{len(times) / seconds:,.0f}",
                    *(f"{1000 * t:.2f}" for t in np.quantile(times, [0.5, 0.99])), errors,
                    f"{memory / 2**20:.0f}",
                ]  # fmt: skip
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="forecast")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--users", type=int, default=5000)
    args = parser.parse_args()
    log = habitus.simulate(args.users).events.to_pandas()
    long = (
        log.groupby("user")
        .filter(lambda events: len(events) >= EVENTS)
        .groupby("user")
        .tail(EVENTS)
    )
    bodies = [
        {"events": json.loads(events.to_json(orient="records", date_format="iso"))}
        for _, events in itertools.islice(long.groupby("user"), 200)
    ]
    embed, predict = ([request(path, body) for body in bodies] for path in ("/embed", "/predict"))
    look_up = [request(f"/users/{user}") for user in log.user.unique()]
    with TemporaryDirectory() as scratch:
        model, predictor = Path(scratch, "model"), Path(scratch, "predictor")
        store = habitus.ingest(log, Path(scratch, "store"))
        habitus.pretrain(store, args.method, output=model, epochs=1, cuts=1)
        habitus.Predictor("churn", model=model).fit(store).save(predictor)
        servers = {
            (model, store.folder): {"POST /embed": (embed, 1), "GET /users/{id}": (look_up, 8)},
            (model, "--onnx"): {"POST /embed, with --onnx": (embed, 1)},
            (predictor,): {"POST /predict": (predict, 1)},
        }
        rows = [row for server in servers.items() for row in measure(*server, args.seconds)]
    print_table(
        ["Round", "Route", "Connections", "A second", "Median ms", "99% ms", "Errors", "MiB"], rows
    )


if __name__ == "__main__":
    main()

"""Connects to a Ray cluster, and maps a function over it with Ray Data."""

import logging
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

import pyarrow as pa
import ray
import ray.data

from habitus.errors import HabitusError


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Uses the caller's own connection, if there is one. It never starts a cluster."""
    is_ours = not ray.is_initialized()
    with redirect_stdout(sys.stderr):  # Ray relays its workers' output
        if is_ours:
            if address == "local" or "://" in address:
                raise HabitusError(
                    "Give a running cluster as HOST:PORT, or as auto, and run this on one of its "
                    "nodes."
                )
            try:
                ray.init(address=address, logging_level=logging.WARNING)
            except (ConnectionError, ValueError) as error:
                raise HabitusError(f"No Ray cluster answers at {address}: {error}") from None
        try:
            yield
        finally:
            if is_ours:
                ray.shutdown()


def cpus_of_nodes() -> list[int]:
    """Of those that take work."""
    counts = (int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"])
    return [count for count in counts if count]


def gpus_for(device: str | None) -> int:
    """How many of the cluster's GPUs are to be used."""
    if device not in (None, "cpu", "cuda"):
        raise HabitusError("On a cluster, --device is cpu or cuda.")
    gpus = 0 if device == "cpu" else int(ray.cluster_resources().get("GPU", 0))
    if device == "cuda" and not gpus:
        raise HabitusError("The cluster has no GPU.")
    return gpus


def ray_map(
    function: Callable[[Any], Any], items: Sequence[Any], cpus: int = 1, gpus: int = 0
) -> Iterator[Any]:
    """As `map`, with a task for each item. Ray runs a task again if its worker dies."""
    shared, own = ray.put(function), [ray.put(item) for item in items]

    def task(row: dict[str, int]) -> dict[str, bytes]:
        try:
            job, item = ray.get([shared, own[row["id"]]])
            result = job(item)
        except ray.exceptions.RaySystemError as error:  # a store is opened as it arrives
            result = HabitusError(f"A worker cannot open its input: {error.client_exc}")
        except (HabitusError, OSError) as error:  # as a value, since Ray would bury its message
            result = HabitusError(str(error))
        return {"result": pickle.dumps(result)}

    tasks = ray.data.range(len(items), override_num_blocks=len(items))
    tasks = tasks.map(task, num_cpus=cpus, num_gpus=gpus)
    tasks.context.execution_options.preserve_order = True
    tasks.context.enable_progress_bars = False
    for batch in tasks.iter_batches(batch_size=None, batch_format="pyarrow"):
        for result in map(pickle.loads, pa.table(batch)["result"].to_pylist()):
            if isinstance(result, HabitusError):
                raise result
            yield result

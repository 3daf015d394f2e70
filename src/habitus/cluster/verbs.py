"""The verbs that a cluster can share. Its workers call the same code as one machine does."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from habitus.errors import HabitusError, require_extra
from habitus.instants import Instant
from habitus.io.formats.files import Input, find_inputs
from habitus.io.ingestion.ingest import NO_EVENTS, claimed, ingest, refuse_stores
from habitus.io.logs import Log
from habitus.model.summaries import EmbeddingSummary
from habitus.outputs import PathLike
from habitus.progress import console
from habitus.staging import scratch_beside, staged
from habitus.store.merging import merge
from habitus.store.parts import STORE_FORMAT, Part
from habitus.store.store import Store

require_extra("ray")
from habitus.cluster.tasks import connected, cpus_of_nodes, gpus_for, ray_map  # noqa: E402

if TYPE_CHECKING:
    from habitus.model.trained import Model

PARTS_PER_TASK_SLOT, MAX_INGEST_CPUS = 2, 8


@dataclass(frozen=True)
class Cluster:
    """Every node needs Habitus, and must see the inputs and outputs under the same paths.

    Args:
        address: The head node's HOST:PORT, or "auto".
        workers: The processes that train; by default one for each GPU, or else for each node.
    """

    address: str
    workers: int | None = None

    def ingest(self, log: Any, output: PathLike, **options: Any) -> Store:
        """Tasks sort groups of files, and others then merge a range of users each."""
        if options.pop("append", False):
            raise HabitusError("An append costs only what it adds, so run it without --ray.")
        refuse_stores(log)
        files, target = _absolute(log), Path(output).absolute()
        for name in ("snapshot", "categories"):
            if options.get(name) is not None:
                options[name] = _absolute(options[name])
        with claimed(target) as scratch, connected(self.address):
            cpus = min(*cpus_of_nodes(), MAX_INGEST_CPUS)
            count = min(len(files), PARTS_PER_TASK_SLOT * sum(cpus_of_nodes()) // cpus)
            once = {"snapshot": options.pop("snapshot", None)}
            groups = [
                (files[n::count], scratch / str(n), options | (once if n == 0 else {}))
                for n in range(count)
            ]
            parts = [Part.open(folder) for folder in ray_map(_sort, groups, cpus) if folder]
            if not parts:
                raise HabitusError(NO_EVENTS)
            store = _merged(parts, scratch / "whole")
            if not _needs_one_reader(store, parts, options.get("overlap")):
                with staged(target) as new:
                    store.folder.rename(new)
                return Store(target)
        console.print("Some files may overlap or differ in a column, so one machine reads them.")
        return ingest(cast(Log, files), target, **options | once)

    def pretrain(
        self, log: Any, method: str | None = None, *, output: PathLike, **options: Any
    ) -> "Model":
        from habitus.cluster.training import pretrain

        with connected(self.address), _shared_store(log, output) as store:
            return pretrain(store, method, Path(output).absolute(), self.workers, **options)

    def embed(
        self,
        model: "Model | PathLike",
        log: Any,
        output: PathLike,
        at: Instant | None = None,
        users: Any = None,
        **options: Any,
    ) -> EmbeddingSummary:
        from habitus.model.embedding import embed

        with connected(self.address), _shared_store(log, output) as store:
            gpus = min(1, gpus_for(options.get("device")))
            options |= {
                "device": "cuda" if gpus else "cpu",
                "map_function": partial(ray_map, gpus=gpus),
            }
            return embed(model, store, output, at, users, **options)


class _Pinned(Store):
    """Workers get this very version of it, or an error."""

    def __reduce__(self) -> Any:
        return Store.of_part, (self.parts[0],)


@contextmanager
def _shared_store(log: Any, output: PathLike) -> Iterator[Store]:
    """One with appended parts is merged once, beside the output, and not by every worker."""
    log = log[0] if isinstance(log, list | tuple) and len(log) == 1 else log
    folder = log.folder if isinstance(log, Store) else log
    if not STORE_FORMAT.describes(folder):
        raise HabitusError("A cluster works from a store. Make one with `ingest`.")
    with scratch_beside(Path(output).absolute()) as scratch:
        store: Store = _Pinned(folder)
        if len(store.parts) > 1:
            store = _Pinned(_merged(store.parts, scratch / "store").folder)
        yield store


def _needs_one_reader(store: Store, parts: list[Part], overlap: str | None) -> bool:
    """Whether some decision depends on files that different tasks read."""
    across = store.reading["duplicates"] - sum(p.manifest["reading"]["duplicates"] for p in parts)
    constants = [part.manifest["constants"] for part in parts]
    return (across > 0 and overlap != "keep") or any(c != constants[0] for c in constants)


def _merged(parts: list[Part], target: Path) -> Store:
    with STORE_FORMAT.write(target) as (folder, manifest):
        manifest |= merge(parts, folder, map_function=ray_map)
    return Store(target)


def _absolute(inputs: Any) -> list[Input]:
    found = list(find_inputs(inputs))
    if not found or not all(isinstance(one.given, Path) for one in found):
        raise HabitusError("A cluster reads files, and not data frames.")
    return [replace(one, given=one.given.absolute()) for one in found]


def _sort(group: tuple[list[Input], Path, dict[str, Any]]) -> Path | None:
    files, folder, options = group
    try:
        return ingest(cast(Log, files), folder, **options).folder
    except HabitusError as error:
        if str(error) != NO_EVENTS:
            raise
        return None

"""Pre-trains several methods up to the heads' training cutoff, and scores them side by side."""

import hashlib
import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from habitus.errors import HabitusError
from habitus.evaluation.evaluate import EVALUATION, Evaluation, Protocol, run_evaluation
from habitus.history.window import HistoryWindow
from habitus.instants import format_instant
from habitus.key_values import parse_pairs
from habitus.methods import find_method
from habitus.methods.settings import make_config, read_settings
from habitus.model.folder import MODEL_FORMAT
from habitus.model.pretraining import pretrain, unfinished
from habitus.model.trained import Model, load
from habitus.outputs import PathLike
from habitus.progress import console
from habitus.tasks.context import TaskOptions, as_list, open_study


def compare(
    log: Any,
    methods: Sequence[str] | str,
    tasks: Sequence[Any] | str,
    *,
    output: PathLike | None = None,
    config: Mapping[str, Any] | PathLike | None = None,
    head: str = Protocol.head,
    seeds: int = Protocol.seeds,
    top: int = Protocol.top,
    most_users: int = Protocol.most_users,
    device: str | None = None,
    **options: Unpack[TaskOptions],
) -> Evaluation:
    """As `evaluate`, for models that it trains. The result's `table()` is shaped like the papers'.

    Args:
        methods: Each is a name, and perhaps settings after it: "cm-ptm cascade=false".
        output: Also keeps the models, so that a later call reuses or resumes them.
        config: Settings for every method, such as `{"minutes": 5}`.
    """
    protocol, tasks = Protocol(head, seeds, top, most_users), as_list(tasks)
    shared = read_settings(config)
    variants = {spec: _variant(spec, shared) for spec in as_list(methods)}
    if not variants:
        raise HabitusError("Name at least one method with --method.")
    if output:
        EVALUATION.check_replaceable(Path(output))
    with open_study(log, tasks, is_tested=True, **options) as context:
        plans = protocol.plans(context, tasks, reserved_only=False)
        cutoff = min(plan.train_cutoff for plan in plans)
        events = HistoryWindow.before(context.store, cutoff).fingerprint()
        models: dict[str, Model] = {}
        for spec, (method, settings) in variants.items():
            run = json.dumps([method, settings, cutoff, events], sort_keys=True)
            name = f"{method}-{hashlib.sha256(run.encode()).hexdigest()[:10]}"
            folder = Path(output, "models", name) if output else None
            if folder and MODEL_FORMAT.describes(folder):
                console.print(f"{spec}: reusing {folder}")
                models[spec] = load(folder)
                continue
            console.print(f"{spec}: pre-training until {format_instant(cutoff)}")
            models[spec] = pretrain(
                context.store, method, output=folder, until=format_instant(cutoff), config=settings,
                resume=bool(folder and unfinished(folder).exists()), device=device,
            )  # fmt: skip
        evaluation = run_evaluation(context, plans, models, protocol, device, as_papers=True)
    if output:
        evaluation.save(output)
    return evaluation


def _variant(spec: str, shared: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """A method and all its settings, checked before anything is trained."""
    try:
        method, *pairs = shlex.split(spec)
    except ValueError:
        raise HabitusError(f"Cannot read {spec!r} as a method and its settings.") from None
    settings = {**shared, **parse_pairs("A method's setting", pairs)}
    return method, make_config(find_method(method).config_type, settings).model_dump()

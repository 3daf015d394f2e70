"""From a log to a trained model, afresh or from a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import torch

from habitus.errors import HabitusError
from habitus.history.event_index import EventIndex
from habitus.history.levels import Levels
from habitus.history.relevance import choose_columns
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow, resolve_cutoff
from habitus.instants import Instant, format_instant
from habitus.io.logs import Log, ReadOptions, TableLike, with_roles_of
from habitus.io.opening import open_log
from habitus.methods import DEFAULT_METHOD, find_method
from habitus.methods.settings import Setting, make_config, read_settings
from habitus.model import warm_start
from habitus.model.folder import CHECKPOINT, MODEL_FORMAT
from habitus.model.summaries import TrainingRecord
from habitus.model.trained import Model, as_model
from habitus.nn.transfer import carry
from habitus.outputs import PathLike, check_not_input
from habitus.progress import console
from habitus.training.checkpoint import Checkpoint
from habitus.training.devices import choose_device, own_randomness
from habitus.training.distributed import DistributedContext
from habitus.training.trainer import Trainer

# When to stop, and how to compute: what a resumed run may change. A new budget replaces the old.
BUDGET = ("epochs", "minutes", "examples")
FREE_ON_RESUME = (*BUDGET, "patience", "precision")


def pretrain(
    log: Log,
    method: str | None = None,
    *,
    output: PathLike | None = None,
    until: Instant | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    preset: str | None = None,
    config: Mapping[str, Setting] | PathLike | None = None,
    resume: bool = False,
    start_from: Model | PathLike | None = None,
    align: bool = True,
    device: str | None = None,
    **settings: Setting | TableLike,
) -> Model:
    """Trains a model on the events before `until`. Under `torchrun`, the processes share it.

    Args:
        log: Files, a store or a data frame.
        method: A name from `list_methods()`; by default "forecast".
        output: The folder to save the model in. Checkpoints are written only if it is given.
        until: The cutoff; by default, just after the log's end.
        epochs: Stop after this many epochs. With no limit given, the method chooses one.
        minutes: Stop after this much training time.
        seed: Of the weights and of the order of examples; by default 0.
        preset: A named group of settings, such as "paper".
        config: Settings, as a mapping or a TOML or JSON file. Keywords override them.
        resume: Continue the run that was saved at `output`. `epochs` counts from its start.
        start_from: A model whose weights, settings and vocabulary to go on from.
        align: Rotate the vectors onto that model's, if the method's axes have no meaning.
        device: "cpu", "cuda" or the like; by default a GPU if there is one.
        **settings: Any other setting of the method, such as `dim=32`, which `list_methods()`
            lists; and how to read the log, as in `ingest`.

    Returns:
        The model, with the weights that had the lowest validation loss.

    Example:
        >>> import habitus
        >>> events = habitus.simulate(100, days=30).events
        >>> habitus.pretrain(events, "lstm", until="2023-02-20", epochs=1, cuts=1, dim=4)
        <Model lstm: 8 wide, trained until 2023-02-20T00:00:00Z>
    """
    settings |= {"epochs": epochs, "minutes": minutes, "seed": seed, "preset": preset}
    reading: Any = {
        name: settings.pop(name) for name in ReadOptions.__optional_keys__ & set(settings)
    }
    folder = None if output is None else Path(output)
    if folder:
        check_not_input(folder, [start_from])
        MODEL_FORMAT.check_replaceable(folder)
    parent = None if start_from is None else as_model(start_from)
    earlier = earlier_run(folder, resume)
    run: dict[str, Any] = earlier.metadata["run"] if earlier else {}
    method_type = find_method(
        method or run.get("method") or (parent.method.name if parent else DEFAULT_METHOD)
    )
    given = read_settings(config) | {name: v for name, v in settings.items() if v is not None}
    inherited = run.get("config") or (parent.config.model_dump() if parent else {})
    if run:
        inherited = method_type.config_type.if_unrecorded | inherited
    if given.keys() & BUDGET or not run:
        inherited = inherited | dict.fromkeys(BUDGET)
    if parent and parent.method.name != method_type.name:
        inherited = {}
    chosen = make_config(method_type.config_type, given, inherited)
    if parent:
        warm_start.check_same_network(parent, method_type.name, chosen)
        reading = parent.reading(reading)
    # A resumed run keeps its further columns, which for one of version 1 are none.
    further = [Levels.from_json(saved) for saved in run.get("further", ())]
    reading = with_roles_of([column.field for column in further], reading)
    distributed = DistributedContext.join(where := choose_device(device))

    with open_log(log, **reading) as store, own_randomness(where):
        cutoff = run["cutoff"] if run and until is None else resolve_cutoff(store, until)
        history = HistoryWindow.before(store, cutoff)
        history = history[history.lengths > 0]
        if not len(history):
            raise _changed("the log")
        if parent:
            vocabulary = warm_start.grown_vocabulary(parent, history, chosen)
        else:
            if chosen.further_columns and not run:
                further = choose_columns(history, chosen.further_columns == "informative")
            vocabulary = Vocabulary.build(history, chosen.sources, chosen.most_items, further)
        chosen = chosen.fitted(history, vocabulary)
        event_index = EventIndex(history, vocabulary)
        sampler = chosen.sampler(history, event_index)
        held_out = sampler.held_out(chosen.validation_share, chosen.seed)
        # Methods take priors from the counts, which must not give the held-out labels away.
        vocabulary = vocabulary.not_counting(sampler.history[held_out])
        torch.manual_seed(chosen.seed)
        network = method_type(chosen, vocabulary)
        if not earlier:
            if parent:
                carry(network, parent.method.cpu())
            network.prepare(sampler, event_index)
        trainer = Trainer(network, sampler, held_out, chosen, distributed)
        this_run = {
            "method": network.name,
            "cutoff": cutoff,
            "--from": parent and parent.id,
            "the log": folder and history.fingerprint([c.field for c in vocabulary.further]),
            "further": [column.to_json() for column in vocabulary.further],
            "config": chosen.model_dump(),
        }
        if earlier:
            _check_same_run(run, this_run)
            trainer.restore(earlier)

        def checkpoint() -> Checkpoint:
            state = trainer.checkpoint()
            return Checkpoint(state.metadata | {"run": this_run}, state.groups)

        def save_progress() -> None:
            if folder and distributed.is_leader:
                checkpoint().save(unfinished(folder))

        try:
            weights, outcome = trainer.run(save_progress)
        except KeyboardInterrupt:
            if folder and unfinished(folder).exists():
                console.print(f"Stopped. --resume continues from {unfinished(folder)}.")
            raise
        seen: dict[str, Any] = {
            "users": len(history),
            "events": int(history.lengths.sum()),
            "last_event": format_instant(store.time[history.stops - 1].max()),
            **store.accounting(),
        }
        unread = [f.title for f in store.schema.further if f.name not in vocabulary.further_sizes]
        seen["unused_columns"] = sorted([*unread, *store.reading["unused_columns"]])
        # A second network takes the best weights: the first keeps the last, for the checkpoint.
        best = method_type(chosen, vocabulary)
        best.load_state_dict(weights)
        model = Model(best.eval(), chosen, vocabulary, cutoff, cast(TrainingRecord, seen | outcome))
        if parent:
            warm_start.finish(model, parent, history, align, device)

    if folder and distributed.is_leader:
        model.save(folder, checkpoint())
        unfinished(folder).unlink(missing_ok=True)
    distributed.all_reduce(0)  # so that no process goes on before the model is there
    return model


def unfinished(folder: Path) -> Path:
    """A running checkpoint lies beside the folder, so an earlier model there stays intact."""
    folder = folder.resolve()
    return folder.with_name(f"{folder.name}.{CHECKPOINT}")


def earlier_run(folder: Path | None, resume: bool) -> Checkpoint | None:
    if not folder:
        if resume:
            raise HabitusError("To resume, give the `output` folder of the earlier run.")
        return None
    if unfinished(folder).exists():
        # Loaded even when starting afresh: only a checkpoint may be overwritten by one.
        checkpoint = Checkpoint.load(unfinished(folder))
        return checkpoint if resume else None
    if resume and (folder / CHECKPOINT).exists():
        return Checkpoint.load(folder / CHECKPOINT)
    if resume and MODEL_FORMAT.describes(folder):
        raise HabitusError(f"The model in {folder} was saved without a checkpoint to resume from.")
    if resume:
        console.print(f"{folder} has no checkpoint yet, so training starts afresh.")
    return None


def _check_same_run(earlier: dict[str, Any], now: dict[str, Any]) -> None:
    """What an older Habitus did not record cannot differ."""
    for name, value in (now | now["config"]).items():
        is_fixed = name not in ("config", *FREE_ON_RESUME)
        if is_fixed and value != (earlier | earlier["config"]).get(name, value):
            raise _changed(name)


def _changed(what: str) -> HabitusError:
    return HabitusError(
        f"Cannot resume: {what} differs from the checkpoint's. Repeat the earlier command, or "
        "leave out --resume to start afresh."
    )

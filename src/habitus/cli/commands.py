"""The commands. `habitus.NAME` loads on first use, which keeps `--help` quick."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer, TyperException
from typer.core import TyperGroup

import habitus
from habitus.cli.display import methods_text, predictor_text, show
from habitus.cli.list_commands import app as list_app
from habitus.cli.options import (
    ITEM_TEXT,
    READING,
    AllowLaterModel,
    ConfigFile,
    Device,
    Json,
    Log,
    Output,
    Ray,
    Settings,
    TableOutput,
    with_options,
)
from habitus.cli.task_commands import app as task_app
from habitus.errors import HabitusError, without_password
from habitus.key_values import parse_pairs
from habitus.progress import console


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A complaint about an argument quotes it, and it may be a URL with a password."""
        try:
            return super().invoke(ctx)
        except TyperException as error:
            error.message = without_password(error.message)
            raise


app = Typer(
    cls=_Commands,
    help="Predict what users will do, and why, from a log of what they did.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print users' data
)
app.add_typer(task_app)
app.add_typer(list_app)


def _runner(ray: str | None, workers: int | None = None) -> Any:
    """This machine's verbs, or a cluster's."""
    if workers is not None and not ray:
        raise HabitusError("--workers goes with --ray. On one machine, use torchrun.")
    return habitus.Cluster(ray, workers) if ray else habitus


@app.command()
def simulate(
    output: Output,
    users: int = 10_000,
    days: int = 180,
    games: int = 600,
    seed: int = 0,
    profile: Annotated[
        Path | None, Option(help="For the profiles; by default NAME.profile.parquet.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a simulated device log and its users' profiles."""
    from habitus.datasets.simulator import write_simulation

    show(write_simulation(output, profile, users, days, games, seed), as_json)


@app.command()
@with_options(READING)
def ingest(
    log: Log,
    output: Output,
    append: Annotated[bool, Option("--append", help="Add to the store at the output.")] = False,
    late: Annotated[
        str | None,
        Option(metavar="3d", help="With --append, how late a row may reach a database's table."),
    ] = None,
    ray: Ray = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Read a log once into a store, which the other commands open at once."""
    if late and not append:
        raise HabitusError("--late goes with --append.")
    options |= {"late": late} if late else {}
    store = _runner(ray).ingest(log, output, append=append, **options)
    # Describing the whole store would cost as much as reading it.
    summary = store.last_append or store.summary()
    show({"output": str(output), **summary, "events": len(store)}, as_json)


@app.command()
def forget(
    store: Path,
    users: Annotated[str, Option(help="A file with a column `user`.")],
    encoding: Annotated[str | None, Option(help="The file's, if it is not UTF-8.")] = None,
    as_json: Json = False,
) -> None:
    """Remove users from a store, and say what that cannot reach."""
    show(habitus.forget(store, users, encoding=encoding), as_json)


@app.command()
@with_options(READING)
def inspect(
    subject: Annotated[list[str], Argument(metavar="LOG|STORE|PREDICTOR|RECOMMENDER|MODEL [LOG]")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Describe a log, store, predictor, recommender or model; or a log's drift from a model."""
    summary = habitus.inspect(subject, **options)
    show(summary, as_json, predictor_text(summary) if summary["kind"] == "predictor" else None)


@app.command()
@with_options(READING)
def pretrain(
    log: Log,
    output: Output,
    method: Annotated[str | None, Option(help="A name from `habitus methods`.")] = None,
    until: Annotated[str | None, Option(help="Train on events before this time.")] = None,
    epochs: Annotated[int | None, Option(help="At most this many, in all.")] = None,
    minutes: Annotated[float | None, Option(help="Stop after this much training.")] = None,
    seed: int | None = None,
    config: ConfigFile = None,
    settings: Settings = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue the run saved at the output.")
    ] = False,
    start_from: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Go on from this model's weights.")
    ] = None,
    align: Annotated[bool, Option(help="Rotate the vectors onto that model's.")] = True,
    device: Device = None,
    ray: Ray = None,
    workers: Annotated[
        int | None, Option(help="With --ray; by default one for each GPU, or else each node.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train a model on a log."""
    from habitus.methods.settings import read_settings

    model = _runner(ray, workers).pretrain(
        log,
        method,
        output=output,
        until=until,
        config=read_settings(config) | parse_pairs("--set", settings),
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        resume=resume,
        start_from=start_from,
        align=align,
        device=device,
        **options,
    )
    summary = {"output": str(output), **model.summary()}
    if not as_json:
        del summary["config"]  # long, and `inspect` shows it
    if not console.quiet:  # as it is in all but one of `torchrun`'s processes
        show(summary, as_json)


@app.command()
@with_options(READING)
def embed(
    model: Path,
    log: Log,
    output: TableOutput,
    at: Annotated[str | None, Option(help="Use events before this time; by default, all.")] = None,
    users: Annotated[
        str | None, Option(help="A file with `user`, and perhaps a cutoff `at` for each row.")
    ] = None,
    wide: Annotated[bool, Option("--wide", help="A column for each dimension, as in CSV.")] = False,
    allow_later_model: AllowLaterModel = False,
    device: Device = None,
    ray: Ray = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write one vector for each user, as Parquet or CSV."""
    options |= {"wide": wide, "allow_later_model": allow_later_model, "device": device}
    show(_runner(ray).embed(model, log, output, at, users, **options), as_json)


@app.command()
@with_options(READING, ITEM_TEXT)
def serve(
    model: Annotated[Path, Argument(metavar="PREDICTOR|RECOMMENDER|MODEL")],
    log: Annotated[list[str] | None, Argument(help="Its users can then be looked up.")] = None,
    at: Annotated[str | None, Option(help="The cutoff for the log's users.")] = None,
    reasons: Annotated[int, Option(help="Keep so many reasons for the log's users.")] = 0,
    profile: Annotated[
        str | None, Option(help="The log's users' attributes, if the predictor needs them.")
    ] = None,
    top: Annotated[
        int | None, Option(help="How many items the log's users' lists have; by default 10.")
    ] = None,
    new: Annotated[
        bool, Option("--new", help="Leave out of those lists the items that the user has used.")
    ] = False,
    host: Annotated[str, Option(help="Any but loopback needs HABITUS_TOKEN.")] = "127.0.0.1",
    port: int = 8000,
    most_bytes: Annotated[int, Option(help="The largest request.")] = 2**20,
    allow_later_model: AllowLaterModel = False,
    onnx: Annotated[
        bool,
        Option("--onnx", help="Embed through ONNX Runtime: slower to start, faster to answer."),
    ] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Serve a predictor's scores, a recommender's lists or a model's vectors over HTTP."""
    habitus.serve(
        model, log or None, at=at, host=host, port=port, most_bytes=most_bytes,
        allow_later_model=allow_later_model, when_ready=lambda summary: show(summary, as_json),
        reasons=reasons, profile=profile, top=top, new=new, onnx=onnx, **options,
    )  # fmt: skip


@app.command()
def export(model: Path, output: Output, as_json: Json = False) -> None:
    """Write a model as an ONNX graph, with its vocabularies and a description of its inputs."""
    show(habitus.export(model, output), as_json)


@app.command()
def methods(
    name: Annotated[str | None, Argument(help="Show this one's settings.")] = None,
    as_json: Json = False,
) -> None:
    """List the methods, or one's settings."""
    known = habitus.list_methods(name)
    show({"methods": known}, as_json, methods_text(known, with_settings=bool(name)))

"""The commands. `habitus.NAME` loads on first use, which keeps `--help` quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import habitus
from habitus.cli.display import demo_text, methods_text, show
from habitus.cli.options import (
    Columns,
    Device,
    Json,
    Log,
    Output,
    SkipBadRows,
    Snapshot,
    TimeFormat,
    pairs,
    read_options,
)

app = Typer(
    help="Turn logs of what users did into one vector per user.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print users' data
)


@app.command()
def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", help="Keep the files in this folder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Simulate a log, pre-train, embed, and predict who will adopt a game."""
    result = habitus.demo(output)
    show(result, as_json, demo_text(result))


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
    from habitus.events.simulator import write_simulation

    show(write_simulation(output, profile, users, days, games, seed), as_json)


@app.command()
def ingest(
    log: Log,
    output: Output,
    columns: Columns = None,
    time_format: TimeFormat = None,
    skip_bad_rows: SkipBadRows = False,
    snapshot: Snapshot = None,
    as_json: Json = False,
) -> None:
    """Read a log once into a store, which the other commands open at once."""
    store = habitus.ingest(
        log, output, **read_options(columns, time_format, skip_bad_rows, snapshot)
    )
    show({"output": str(output), **store.summary()}, as_json)


@app.command()
def inspect(
    subject: Annotated[list[str], Argument(metavar="LOG|STORE|MODEL")],
    columns: Columns = None,
    time_format: TimeFormat = None,
    skip_bad_rows: SkipBadRows = False,
    snapshot: Snapshot = None,
    as_json: Json = False,
) -> None:
    """Describe a log, a store or a model."""
    show(
        habitus.inspect(subject, **read_options(columns, time_format, skip_bad_rows, snapshot)),
        as_json,
    )


@app.command()
def pretrain(
    log: Log,
    output: Output,
    method: Annotated[str | None, Option(help="A name from `habitus methods`.")] = None,
    until: Annotated[str | None, Option(help="Train on events before this time.")] = None,
    epochs: Annotated[int | None, Option(help="At most this many, in all.")] = None,
    minutes: Annotated[float | None, Option(help="Stop after this much training.")] = None,
    seed: int | None = None,
    config: Annotated[Path | None, Option(help="A TOML or JSON file of settings.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="One setting, as in preset=paper."),
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue the run saved at the output.")
    ] = False,
    device: Device = None,
    columns: Columns = None,
    time_format: TimeFormat = None,
    skip_bad_rows: SkipBadRows = False,
    snapshot: Snapshot = None,
    as_json: Json = False,
) -> None:
    """Train a model on a log."""
    from habitus.methods.settings import read_settings

    model = habitus.pretrain(
        log,
        method,
        output=output,
        until=until,
        config=read_settings(config) | pairs("--set", settings),
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        resume=resume,
        device=device,
        **read_options(columns, time_format, skip_bad_rows, snapshot),
    )
    summary = {"output": str(output), **model.summary()}
    if not as_json:
        del summary["config"]  # long, and `inspect` shows it
    show(summary, as_json)


@app.command()
def embed(
    model: Path,
    log: Log,
    output: Output,
    at: Annotated[str | None, Option(help="Use events before this time; by default, all.")] = None,
    users: Annotated[
        Path | None, Option(help="A file with `user`, and perhaps a cutoff `at` for each row.")
    ] = None,
    device: Device = None,
    columns: Columns = None,
    time_format: TimeFormat = None,
    skip_bad_rows: SkipBadRows = False,
    snapshot: Snapshot = None,
    as_json: Json = False,
) -> None:
    """Write one vector for each user, as Parquet."""
    options = read_options(columns, time_format, skip_bad_rows, snapshot)
    show(habitus.embed(model, log, output, at, users, device=device, **options), as_json)


@app.command()
def methods(as_json: Json = False) -> None:
    """List the methods and their settings."""
    known = habitus.list_methods()
    show({"methods": known}, as_json, methods_text(known))

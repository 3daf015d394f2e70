"""The whole job on a log that is at hand: the answers, their backtest, and then the vectors."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from habitus.datasets.groceries import CREDIT, complete_journey, complete_journey_profile
from habitus.datasets.simulator import START, simulate
from habitus.errors import HabitusError
from habitus.evaluation.backtesting.backtest import BACKTEST, Backtest
from habitus.evaluation.backtesting.run import backtest
from habitus.evaluation.evaluate import evaluate
from habitus.evaluation.evaluation import EVALUATION, Evaluation
from habitus.io.opening import open_log
from habitus.model.embedding import embed
from habitus.model.pretraining import pretrain
from habitus.outputs import FolderFormat, PathLike, read_metadata, write_table
from habitus.prediction.predict import predict
from habitus.progress import console

type Data = Literal["simulated", "complete-journey"]
SCORES, VECTORS = "scores.parquet", "vectors"
DAYS, GAMES, CUTOFFS, REASONS = 120, 240, 2, 3


@dataclass(repr=False, eq=False)
class Demo(Evaluation):
    """What `demo` returns: the evaluation of the vectors, with the answers and their backtest.

    In a notebook, it shows the backtest.

    Attributes:
        scores: The answers at the end of the log, as `predict` gives them.
        backtest: How right such a list of leavers would have been.
    """

    scores: pa.Table
    backtest: Backtest

    def _repr_html_(self) -> str:
        return self.backtest._repr_html_()


class _Example(NamedTuple):
    events: pa.Table
    profile: pa.Table
    at: datetime  # the last cutoff that is tested
    horizon: timedelta
    epochs: int
    actions: list[str]
    questions: list[str]  # the tasks that are answered
    tests: list[str]  # and those that the vectors are tested on


def demo(
    output: PathLike = "habitus-demo", *, data: Data = "simulated", users: int = 6000, seed: int = 0
) -> Demo:
    """Says who will leave and why, backtests that, and then tests a model's vectors.

    Args:
        output: The folder for the log, `scores.parquet`, the backtest's `report.html`, the model,
            its vectors in `users.parquet`, and their evaluation in `vectors/`.
        data: "simulated" players, or a grocer's households from `datasets.complete_journey`.
        users: How many players to simulate.
        seed: Fixes the simulation and the model.

    Returns:
        The answers, the backtest and the evaluation.

    Example:
        >>> import habitus
        >>> shown = habitus.demo("demo", users=150)
        >>> shown.scores.column_names[:3], shown.backtest.results["simulated"]
        (['task', 'user', 'score'], True)
        >>> [task["task"].partition(":")[0] for task in shown.results["tasks"]]
        ['adopt', 'return', 'churn']
    """
    if data not in ("simulated", "complete-journey"):
        raise HabitusError(f"--data is simulated or complete-journey, not {data!r}.")
    folder, is_simulated = Path(output), data == "simulated"
    _move_earlier_evaluation(folder)
    BACKTEST.check_replaceable(folder)
    EVALUATION.check_replaceable(folder / VECTORS)
    example = _players(users, seed) if is_simulated else _households()
    prefix = "simulated" if is_simulated else "example"
    _write(folder / "events.parquet", prefix, "events", example.events)
    _write(folder / "profile.parquet", prefix, "profiles", example.profile)
    at, until = example.at, example.at - (CUTOFFS - 1) * example.horizon
    horizon, actions = f"{example.horizon.days}d", example.actions
    with open_log(folder / "events.parquet") as store:
        # One model serves every step, so it stops before the first cutoff that is tested.
        console.print(f"Pre-training on the events before {until:%Y-%m-%d}")
        model = pretrain(
            store, output=folder / "model", until=until, epochs=example.epochs, seed=seed
        )
        scores = predict(
            store, example.questions, output=folder / SCORES, horizon=horizon, actions=actions,
            model=model, reasons=REASONS,
        )  # fmt: skip
        tested = backtest(
            store, "churn", cutoffs=CUTOFFS, at=at, horizon=horizon, actions=actions,
            model=model,
        )  # fmt: skip
        embed(model, store, folder / "users.parquet", at=at)
        evaluation = evaluate(
            store, model, example.tests, at=at, horizon=horizon, actions=actions,
            profile=example.profile, seeds=1,
        )  # fmt: skip
    tested.results["simulated"] = evaluation.results["simulated"] = is_simulated
    tested.results["notes"] += [] if is_simulated else [CREDIT]
    tested.save(folder)
    evaluation.save(folder / VECTORS)
    return Demo(evaluation.results, evaluation.metrics, evaluation.predictions, scores, tested)


def _players(users: int, seed: int) -> _Example:
    console.print(f"Simulating {users:,} players for {DAYS} days")
    simulation, horizon = simulate(users, days=DAYS, games=GAMES, seed=seed), timedelta(days=14)
    at = datetime.fromisoformat(START) + timedelta(days=DAYS) - horizon
    # The game is chosen by what came before training.
    played = simulation.events.filter(
        (pc.field("time") < at - horizon) & (pc.field("action") == "launch")
    )
    reach = played.group_by("item").aggregate([("user", "count_distinct")])
    game = reach.sort_by([("user_count_distinct", "descending"), ("item", "ascending")])["item"][0]
    return _Example(
        simulation.events, simulation.profile, at, horizon, 4, ["launch"], ["churn", "events"],
        [f"adopt:{game}", f"return:{game}", "churn"],
    )  # fmt: skip


def _households() -> _Example:
    events, profile = complete_journey(), complete_journey_profile()
    at, horizon = datetime(2017, 12, 3), timedelta(days=28)
    return _Example(events, profile, at, horizon, 1, [], ["churn", "spend"], ["churn"])


def _write(file: Path, prefix: str, noun: str, table: pa.Table) -> None:
    """It also replaces what a demo on the other data wrote."""
    if read_metadata(file).get("kind") in (f"simulated {noun}", f"example {noun}"):
        file.unlink()
    write_table(file, f"{prefix} {noun}", table)


def _move_earlier_evaluation(folder: Path) -> None:
    """The demo of Habitus 0.1 put its evaluation where the backtest goes."""
    earlier = FolderFormat(EVALUATION.kind, 1)
    if earlier.describes(folder) and earlier.read(folder).get("simulated"):
        EVALUATION.check_replaceable(folder / VECTORS)
        (folder / VECTORS).mkdir(exist_ok=True)
        for name in (*EVALUATION.names, earlier.manifest):
            (folder / name).replace(folder / VECTORS / name)

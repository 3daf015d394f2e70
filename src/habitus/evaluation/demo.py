"""The whole job on a simulated log: pre-train, embed, and report what the vectors are worth."""

from datetime import datetime, timedelta
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from habitus.datasets.simulator import START, write_simulation
from habitus.evaluation.evaluate import evaluate
from habitus.evaluation.evaluation import EVALUATION, Evaluation
from habitus.io.opening import open_log
from habitus.model.embedding import embed
from habitus.model.pretraining import pretrain
from habitus.outputs import PathLike
from habitus.progress import console

DAYS, HORIZON_DAYS, GAMES, EPOCHS = 120, 14, 240, 4


def demo(output: PathLike = "habitus-demo", *, users: int = 6000, seed: int = 0) -> Evaluation:
    """Simulates a log of players, pre-trains on it, and evaluates the vectors on three tasks.

    Args:
        output: The folder for the log, the model, the vectors and `report.html`.
        users: How many players to simulate.
        seed: Fixes the log and the model.

    Returns:
        The evaluation.

    Examples:
        >>> import habitus
        >>> evaluation = habitus.demo("demo", users=150)
        >>> [task["task"].partition(":")[0] for task in evaluation.results["tasks"]]
        ['adopt', 'return', 'churn']
    """
    folder = Path(output)
    EVALUATION.check_replaceable(folder)
    log, profile = folder / "events.parquet", folder / "profile.parquet"
    at = datetime.fromisoformat(START) + timedelta(days=DAYS - HORIZON_DAYS)
    until = at - timedelta(days=HORIZON_DAYS)
    console.print(f"Simulating {users:,} players for {DAYS} days")
    write_simulation(log, profile, users, DAYS, GAMES, seed)
    # The game is chosen by what came before training.
    played = pq.read_table(
        log, filters=(pc.field("time") < until) & (pc.field("action") == "launch")
    )
    reach = played.group_by("item").aggregate([("user", "count_distinct")])
    game = reach.sort_by([("user_count_distinct", "descending"), ("item", "ascending")])["item"][0]
    with open_log(log) as store:
        console.print(f"Pre-training on the events before {until:%Y-%m-%d}")
        model = pretrain(store, output=folder / "model", until=until, epochs=EPOCHS, seed=seed)
        embed(model, store, folder / "users.parquet", at=at)
        evaluation = evaluate(
            store, model, [f"adopt:{game}", f"return:{game}", "churn"], at=at, profile=profile,
            horizon=f"{HORIZON_DAYS}d", actions=["launch"],
        )  # fmt: skip
    evaluation.results["simulated"] = True
    evaluation.save(folder)
    return evaluation

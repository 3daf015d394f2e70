"""The whole job on a simulated log: pre-train, embed, and predict who will adopt a game."""

from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from habitus.errors import HabitusError
from habitus.events.simulator import PROFILE, START, write_simulation
from habitus.model.pretraining import pretrain
from habitus.model.trained import embed
from habitus.outputs import PathLike
from habitus.progress import console

DAYS, HORIZON_DAYS, GAMES, TARGET_GAMES, FOLDS, EPOCHS = 120, 28, 240, 5, 3, 2
LIGHTGBM = {
    "objective": "binary", "learning_rate": 0.05, "num_leaves": 6, "feature_fraction": 0.3,
    "min_data_in_leaf": 40, "max_bin": 31, "deterministic": True, "force_col_wise": True,
    "verbose": -1,
}  # fmt: skip


def demo(output: PathLike | None = None, *, users: int = 6000, seed: int = 0) -> dict[str, Any]:
    """Returns LightGBM's AUC with and without the vectors. The files are kept in `output`."""
    with TemporaryDirectory(prefix="habitus-") as scratch:
        folder = Path(output or scratch)
        log, profiles, vectors = (folder / f"{n}.parquet" for n in ("events", "profile", "users"))
        cutoff = datetime.fromisoformat(START) + timedelta(days=DAYS - HORIZON_DAYS)
        console.print(f"Simulating {users:,} players for {DAYS} days")
        simulated = write_simulation(log, profiles, users, DAYS, GAMES, seed)
        console.print(f"Pre-training on the events before {cutoff:%Y-%m-%d}")
        model = pretrain(log, output=folder / "model", until=cutoff, epochs=EPOCHS, seed=seed)
        embed(model, log, vectors, at=cutoff)
        console.print(f"Predicting who first plays each game in the next {HORIZON_DAYS} days")
        tables = [pq.read_table(file) for file in (log, profiles, vectors)]
        tasks = _score(cutoff, seed, *tables)
    return {
        "simulated": True,
        "output": output and str(output),
        "users": users,
        "events": simulated["events"],
        "tasks": tasks,
        **{
            name: float(np.mean([task[name] for task in tasks]))
            for name in ("auc_profile", "auc_with_vectors")
        },
    }


def _score(
    cutoff: datetime, seed: int, events: pa.Table, profiles: pa.Table, vectors: pa.Table
) -> list[dict[str, Any]]:
    users = vectors["user"].to_numpy()
    profiles = profiles.take(pc.index_in(vectors["user"], profiles["user"].combine_chunks()))
    profile = np.column_stack([pc.index_in(profiles[n], pa.array(v)) for n, v in PROFILE.items()])
    embedding = vectors["embedding"].combine_chunks().flatten().to_numpy().reshape(len(users), -1)
    features = {"auc_profile": profile, "auc_with_vectors": np.hstack([profile, embedding])}

    plays = events.filter(pc.field("source") == "gameapps")
    past = plays.filter(pc.field("time") < cutoff)
    future = plays.filter((pc.field("time") >= cutoff) & (pc.field("action") == "launch"))
    # The games are chosen by their past alone.
    reach = past.group_by("item").aggregate([("user", "count_distinct")])
    reach = reach.sort_by([("user_count_distinct", "descending"), ("item", "ascending")])
    tasks = []
    for game in reach["item"][:TARGET_GAMES].to_pylist():
        had, plays_next = (
            np.isin(users, table.filter(pc.field("item") == game)["user"])
            for table in (past, future)
        )
        labels = plays_next[~had]
        if labels.sum() < FOLDS:
            raise HabitusError(f"Only {labels.sum()} players adopted {game}. Simulate more users.")
        aucs = {name: _auc(table[~had], labels, seed) for name, table in features.items()}
        tasks.append(
            {"task": f"adopt:{game}", "users": len(labels), "adopters": int(labels.sum()), **aucs}
        )
    return tasks


def _auc(features: np.ndarray, labels: np.ndarray, seed: int) -> float:
    """Cross-validated over users."""
    aucs = []
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(
        features, labels
    ):
        head = lightgbm.train(LIGHTGBM, lightgbm.Dataset(features[train], labels[train]), 80)
        aucs.append(roc_auc_score(labels[test], head.predict(features[test])))
    return float(np.mean(aucs))

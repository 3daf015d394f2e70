"""Scores `predict` by three published protocols, which docs/benchmarks.md describes.

python benchmarks/protocols.py DATA [--logs cdnow dodge_the_mud rel_f1]

cdnow's rivals, BG/NBD and Gamma-Gamma, need the package `lifetimes`.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import print_table
from sklearn.metrics import mean_absolute_error, roc_auc_score

import habitus

DAYS = "sql:count(distinct time::date)"


def cdnow(folder):
    from lifetimes import BetaGeoFitter, GammaGammaFitter

    events, cutoff, days = (
        pd.read_parquet(folder / "events.parquet"),
        pd.Timestamp("1997-10-01"),
        273,
    )
    visits = events.groupby(["user", events.time.dt.normalize()]).value.sum().reset_index()
    past, future = visits[visits.time < cutoff], visits[visits.time >= cutoff]
    first, last = (past.groupby("user").time.agg(end) for end in ("min", "max"))
    repeats, users = past.groupby("user").size() - 1, first.index
    weeks = [(end - first).dt.days / 7 for end in (last, cutoff)]
    later = past[past.duplicated("user")].groupby("user").value.mean().reindex(users, fill_value=0)
    counts = BetaGeoFitter().fit(repeats, *weeks).predict(days / 7, repeats, *weeks)
    sizes = GammaGammaFitter().fit(repeats[later > 0], later[later > 0])
    rivals = {
        DAYS: counts,
        "spend": counts * sizes.conditional_expected_average_profit(repeats, later),
    }
    real = future.groupby("user").value.agg(["size", "sum"]).reindex(users, fill_value=0)
    scores = habitus.predict(
        events, list(rivals), at=cutoff, horizon=f"{days}d", users=users
    ).to_pandas()
    for (task, rival), y in zip(rivals.items(), real.to_numpy().T, strict=True):
        for name, found in (
            ("Habitus", scores.score[scores.task == task].to_numpy()),
            ("rival", rival),
        ):
            yield f"{task}, RMSE, {name}", np.sqrt(np.mean((found - y) ** 2))
            yield f"{task}, correlation, {name}", np.corrcoef(found, y)[0, 1]
            yield f"{task}, total over the real one, {name}", found.sum() / y.sum()


def dodge_the_mud(folder):
    events, labels = (pd.read_parquet(folder / f"{name}.parquet") for name in ("events", "labels"))
    aucs = []
    for fold in range(5):
        own, tested = events.user % 5 == fold, labels.user % 5 == fold
        with TemporaryDirectory() as saved:
            habitus.Predictor([labels[~tested]], horizon="10d").fit(events[~own]).save(saved)
            users = labels[tested][["user", "at"]]
            scores = habitus.predict(
                events[own], predictor=saved, users=users, allow_later_model=True
            )
        aucs.append(roc_auc_score(labels.label[tested], scores["score"]))
    yield "AUC", np.mean(aucs)


def rel_f1(folder):
    events, labels = (pd.read_parquet(folder / f"{name}.parquet") for name in ("events", "labels"))
    for task, horizon in {
        "driver-dnf": "30d",
        "driver-top3": "30d",
        "driver-position": "60d",
    }.items():
        rows = labels[labels.task == task]
        train, test = rows[rows.split != "test"], rows[rows.split == "test"]
        scores = habitus.predict(
            events, [train[["user", "at", "label"]]], horizon=horizon, users=test[["user", "at"]]
        )["score"].to_numpy()
        if task == "driver-position":
            yield f"{task}, mean absolute error", mean_absolute_error(test.label, scores)
        else:
            yield f"{task}, AUC", roc_auc_score(test.label, scores)


def main():
    protocols = {protocol.__name__: protocol for protocol in (cdnow, dodge_the_mud, rel_f1)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--logs", nargs="+", choices=protocols, default=list(protocols))
    args = parser.parse_args()
    for log in args.logs:
        figures = protocols[log](args.data / log)
        print_table([log, ""], [[name, f"{figure:.4f}"] for name, figure in figures])


if __name__ == "__main__":
    main()

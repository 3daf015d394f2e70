"""Measures what CM-PTM's and MAFN's vectors add to the Predictor, as they are and fine-tuned.

python benchmarks/predictor_gain.py DATA [--logs NAME...] [--examples 16000]

A Predictor learns from given labels of one horizon before a log's cutoff, and is scored by AUC at
the cutoff. Models are pre-trained until two horizons before it, and fine-tuned on the labels of
that time: a Predictor does not use vectors that have seen its own labels.
"""

import argparse
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from harness import print_table
from logs import FOUR_LOGS
from out_of_time import Contest
from sklearn.metrics import roc_auc_score

import habitus
from habitus.progress import console

FEW, DRAWS = 200, 3  # labels, and how often they are drawn
FEWEST = 10  # of each class, among those
TUNING_EPOCHS = {FEW: 5, None: 2}


def label_table(split, task, count=None, draw=0):
    among, truth = split.outcome(task)
    rows = np.random.default_rng(draw).permutation(len(truth))
    firsts = [rows[truth[rows] == label][:FEWEST] for label in (False, True)]
    rows = rows[np.argsort(~np.isin(rows, np.concatenate(firsts)), kind="stable")][:count]
    users, at = split.cohort.users[among][rows], [split.cutoff] * len(rows)
    return pa.table({"user": users, "label": truth[rows], "at": at})


def aucs(contest, store, models, task, count, draw):
    """By the vectors that the Predictor has."""
    horizon, splits = f"{contest.days}d", [contest.earlier(1), contest.earlier(2)]
    labels, older = (label_table(split, task, count, draw) for split in splits)
    tuning = {"at": splits[0].cutoff, "horizon": horizon, "epochs": TUNING_EPOCHS[count]}
    given = {"none": None}
    for name, model in models.items():
        tuned = habitus.finetune(model, store, older, seed=draw, **tuning)
        given |= {name: model, f"{name}, fine-tuned": tuned}
    truth, found = label_table(contest, task), {}
    for name, model in given.items():
        predictor = habitus.Predictor(labels, model=model, horizon=horizon)
        predictor.fit(store, at=contest.cutoff)
        scores = predictor.predict(store, at=contest.cutoff, users=truth.select(["user"]))
        found[name] = roc_auc_score(truth["label"], scores["score"])
    return found


def measure(folder, scratch, examples):
    contest = Contest(folder)
    store = habitus.ingest(contest.history.drop("age"), scratch / folder.name)
    until = contest.earlier(2).cutoff
    models = {
        m: habitus.pretrain(store, m, until=until, examples=examples) for m in ("cm-ptm", "mafn")
    }
    splits = [contest, contest.earlier(1), contest.earlier(2)]
    adopt = max(
        (task for task in contest.tasks if task.startswith("adopt")),
        key=lambda task: min(split.outcome(task)[1].sum() for split in splits),
    )
    for task in ("churn", adopt):
        for count, draws in ((FEW, DRAWS), (None, 1)):
            runs = [aucs(contest, store, models, task, count, draw) for draw in range(draws)]
            means = {name: fmean(run[name] for run in runs) for name in runs[0]}
            alone = means.pop("none")
            gains = {name: f"{auc - alone:+.3f}" for name, auc in means.items()}
            about = {"Log": folder.name, "Task": task.partition(":")[0], "Labels": count or "all"}
            yield about | {"AUC with no vectors": f"{alone:.3f}"} | gains


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--logs", nargs="+", default=FOUR_LOGS)
    parser.add_argument("--examples", type=int, default=16_000)
    args = parser.parse_args()
    console.quiet = True
    with TemporaryDirectory() as scratch:
        for log in args.logs:
            rows = list(measure(args.data / log, Path(scratch), args.examples))
            print_table(list(rows[0]), [row.values() for row in rows])


if __name__ == "__main__":
    main()

"""What a head trained on one model's vectors loses on a retrained model's.

python benchmarks/retraining.py DATA [--log stackexchange_travel] [--methods forecast cm-ptm]

The head learns who stays active, a horizon before the log's cutoff, from a model trained
until then. It is tested at the cutoff, unchanged, with each model's vectors.
"""

import argparse
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import polars as pl
from harness import print_table
from logs import SPECS
from sklearn.metrics import roc_auc_score

import habitus


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--log", default="stackexchange_travel")
    parser.add_argument("--methods", nargs="+", default=["forecast", "cm-ptm"])
    args = parser.parse_args()
    spec, events = SPECS[args.log], pl.read_parquet(args.data / args.log / "events.parquet")
    now, horizon = spec.cutoff, spec.horizon
    recent = timedelta(days=spec.recent_days)

    def examples(model, at):
        users, stayed = (
            events.filter(pl.col("time").is_between(*window, closed="left"))["user"].unique().sort()
            for window in ((at - recent, at), (at, at + horizon))
        )
        vectors = model.embed(store, at=at, users=users.to_list())["embedding"]
        return np.stack(vectors.to_numpy()), np.isin(users, stayed)

    rows = []
    with TemporaryDirectory() as scratch:
        store = habitus.ingest(events, Path(scratch, "store"))
        for method in args.methods:
            old = habitus.pretrain(store, method, until=now - horizon)
            head = lightgbm.LGBMClassifier(
                n_estimators=150,
                learning_rate=0.04,
                num_leaves=12,
                colsample_bytree=0.25,
                verbose=-1,
                n_jobs=1,
            )
            head.fit(*examples(old, now - horizon))

            def auc(model, head=head):
                vectors, labels = examples(model, now)
                return f"{roc_auc_score(labels, head.booster_.predict(vectors)):.4f}"

            warm = habitus.pretrain(store, start_from=old, until=now)
            rows.append([method, auc(old), auc(warm)])
            warm.method.alignment = None  # as --no-align gives
            rows[-1] += [auc(warm), auc(habitus.pretrain(store, method, until=now, seed=1))]
    print_table(["AUC", "Old model", "--from", "--from --no-align", "Trained afresh"], rows)


if __name__ == "__main__":
    main()

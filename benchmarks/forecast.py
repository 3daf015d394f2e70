"""Measures the default method on the real logs: its vector and parts, and few labels.

python benchmarks/forecast.py DATA [--logs NAME...] [--seeds N...] [--cutoff LOG=TIME]...

Prints a line of JSON for each log and seed. The model sees only the events before the cutoff.
"""

import argparse
import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from by_hand import boost
from logs import SPECS, logs_in
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from vector_suite import VectorSuite

import habitus

FEW_LABELS, DRAWS = 200, 5
WITHOUT = {
    "counted alone": "learned",
    "learned alone": "counted",
    "no tallies": "tallies",
    "no topics": "topics",
    "no item forecasts": "repeat|first-use",
}


def few_labels(suite, features):
    """For each family, the better of two heads' mean AUC on the users that they did not see."""
    found = {}
    for family, _, among, label in suite.tasks():
        x, y = features[among], label[among]
        if family not in ("active", "heavy", "attribute") or len(y) < 2 * FEW_LABELS:
            continue
        aucs = []
        for draw in range(DRAWS):
            train, test = np.split(np.random.default_rng(draw).permutation(len(y)), [FEW_LABELS])
            # Counts have long tails and gaps, so both tables are given to the line as logs.
            logs = FunctionTransformer(lambda x: np.arcsinh(np.nan_to_num(x)))
            line = LogisticRegressionCV(
                alphas=[1 / 0.003, 1 / 0.03, 1 / 0.3],
                cv=3,
                l1_ratios=(0,),
                scoring="neg_log_loss",
            )
            line = make_pipeline(logs, StandardScaler(), line).fit(x[train], y[train])
            trees = boost(x[train], y[train], min_data_in_leaf=10)
            scores = line.decision_function(x[test]), trees.predict(x[test])
            aucs.append([roc_auc_score(y[test], score) for score in scores])
        found.setdefault(family, []).append(np.mean(aucs, axis=0).max())
    return {family: round(np.mean(aucs), 4) for family, aucs in found.items()}


def measure(suite, seed, parts, scratch):
    suite.write_history(scratch / "history.parquet")
    store = habitus.ingest(scratch / "history.parquet", scratch / "store")
    model = habitus.pretrain(store, seed=seed)
    habitus.embed(model, store, scratch / "vectors.parquet", at=suite.cutoff)
    vectors = suite.read_vectors(scratch / "vectors.parquet")
    result = {"vector": suite.score(vectors)}
    if "few" in parts:
        result["few labels"] = few_labels(suite, vectors)
    if "ablations" in parts:
        made = pl.when("learned").then(pl.lit("learned")).otherwise(pl.lit("counted"))
        dimensions = pl.from_arrow(model.dimensions()).with_columns(
            part=made + " " + pl.col("part")
        )
        for name, part in WITHOUT.items():
            kept = dimensions.filter(~pl.col("part").str.contains(part))["place"]
            result[name] = suite.score(vectors[:, kept])["mean"]
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--logs", nargs="+")
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--cutoff", action="append", default=[], help="in place of the usual one")
    parser.add_argument(
        "--parts",
        nargs="*",
        default=["baselines", "few", "ablations"],
        help="ablations are for the first seed",
    )
    args = parser.parse_args()
    cutoffs = dict(pair.split("=") for pair in args.cutoff)
    for log in args.logs or logs_in(args.data):
        spec = SPECS[log]
        if log in cutoffs:
            spec = replace(spec, cutoff=datetime.fromisoformat(cutoffs[log]))
        suite = VectorSuite(args.data / log, spec)
        about = {"log": log, "cutoff": f"{spec.cutoff:%F}"}
        if "baselines" in args.parts:
            counts = suite.counts()
            found = {
                "counts+svd": suite.score(np.hstack([counts, suite.svd()])),
                "few labels": few_labels(suite, counts),
            }
            print(json.dumps(about | {"seed": None} | found), flush=True)
        for seed in args.seeds:
            parts = set(args.parts) - ({"ablations"} if seed != args.seeds[0] else set())
            with TemporaryDirectory() as scratch:
                found = measure(suite, seed, parts, Path(scratch))
            print(json.dumps(about | {"seed": seed} | found), flush=True)


if __name__ == "__main__":
    main()

"""Turns the predictions of benchmarks/papers.py into tables, with paired intervals."""

import json
from statistics import geometric_mean

import numpy as np
import pandas as pd
from harness import print_table

from habitus.evaluation.bootstrap import estimate, mean_of, resamples, weighted

SIMULATED = "simulated"
FAMILIES = ("churn", "labels")  # shown on their own


def scores(folder):
    """Each run's AUC, and then the same under each resample of the users, which runs share.

    It is a mean over families of tasks, of the mean over their tasks and the heads' seeds.
    Each family's own is under (run, family).
    """
    found, users, weights = {}, None, None
    for done in sorted(folder.glob("*.json")):
        if not (runs := json.loads(done.read_text()).get("features")):
            continue
        if done.stem in ("methods", "untrained"):
            runs |= {
                f"counts + {t}": f.replace("vectors:", "all:")
                for t, f in runs.items()
                if "vectors:" in f
            }
        columns = ["task", "features", "seed", "user", "label", "score"]
        predictions = pd.read_parquet(done.with_suffix("") / "predictions.parquet", columns=columns)
        if users is None:
            users = np.unique(predictions.user)
            weights = np.hstack([np.ones((len(users), 1), np.float32), *resamples(len(users))])
        by_features = predictions.groupby("features")
        for title, features in runs.items():
            families = {}
            for (task, _), rows in by_features.get_group(features).groupby(["task", "seed"]):
                places, score = np.searchsorted(users, rows.user), rows[["score"]].to_numpy()
                auc = weighted(places, len(users), rows.label.to_numpy(), score, False)
                families.setdefault(task.split(":")[0], []).append(auc)
            means = {family: mean_of(aucs)(weights) for family, aucs in families.items()}
            found[title] = np.mean(list(means.values()), axis=0)
            found |= {(title, family): draws for family, draws in means.items()}
    return found


def change(draws):
    """In bold if its 95% interval leaves out zero."""
    found = estimate(draws[0], draws[1:])
    text = f"{found['value']:+.3f} ± {(found['high'] - found['low']) / 2:.3f}"
    return f"**{text}**" if found["low"] * found["high"] > 0 else text


def print_gains(work, by_log, real, methods):
    """What training adds, and where."""
    mean, rows = by_log["real"], []
    lengths = [json.loads((work / log / "lengths.json").read_text())["lengths"] for log in real]
    for name in methods:
        raw = f"{name}, untrained"
        shares = (np.mean([log[kind][name] for log in lengths]) for kind in lengths[0])
        rows.append([
            name,
            change(mean[name] - mean[raw]),
            f"{sum(by_log[log][name][0] > by_log[log][raw][0] for log in real)}",
            *(change(mean[name, f] - mean[raw, f]) if (raw, f) in mean else "" for f in FAMILIES),
            change(mean[f"counts + {name}"] - mean[f"counts + {raw}"]),
            " → ".join(f"{share:.0%}" for share in shares),
        ])  # fmt: skip
    header = ["All tasks", "Logs won", "Churn", "Attributes", "Beside counts", "Length"]
    print_table(["Trained, less untrained", *header], rows)


def print_tables(work, logs):
    by_log = {log: scores(work / log) for log in logs}
    real = [log for log in logs if log != SIMULATED]
    by_log["real"] = {
        key: np.mean([by_log[log][key] for log in real if key in by_log[log]], axis=0)
        for key in set().union(*(by_log[log] for log in real))
    }
    mean, columns = by_log["real"], [*real, "real", *[SIMULATED] * (SIMULATED in logs)]
    speeds = [json.loads((work / log / "methods.json").read_text())["speeds"] for log in real]
    ranked = sorted([*speeds[0], "counts", "svd"], key=lambda name: -mean[name][0])
    methods = [name for name in ranked if name in speeds[0]]

    print_table(
        ["AUC", *columns],
        [[name, *(f"{by_log[log][name][0]:.3f}" for log in columns)] for name in ranked],
    )
    print_table(
        ["Real logs", "Less cm-ptm", "With counts, less counts", "Train", "Embed"],
        [
            [
                name,
                change(mean[name] - mean["cm-ptm"]) if name != "cm-ptm" else "",
                change(mean[f"counts + {name}"] - mean["counts"]),
                *(f"{geometric_mean(log[name][k] for log in speeds):,.0f}" for k in range(2)),
            ]
            for name in methods
        ],
    )
    print_gains(work, by_log, real, methods)
    ablated = {log: by_log[log] for log in logs if "cm-ptm, another seed" in by_log[log]}
    for name in ("cm-ptm", "mafn") if ablated else ():
        files = (json.loads((work / log / f"{name}.json").read_text()) for log in ablated)
        titles = max((file["features"] for file in files), key=len)
        rows = [[name, *(f"{runs[name][0]:.3f}" for runs in ablated.values())]]
        for title in titles:
            changes = (change(r[title] - r[name]) if title in r else "" for r in ablated.values())
            rows.append([title.removeprefix(f"{name}, "), *changes])
        print_table(["AUC, and its change", *ablated], rows)
    seconds = sum(json.loads(done.read_text())["seconds"] for done in work.glob("*/*.json"))
    print(f"The runs took {seconds / 60:.0f} minutes of one core.")

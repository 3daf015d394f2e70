"""Turns the predictions of benchmarks/papers.py into tables, with paired intervals."""

import json
from collections import defaultdict

import numpy as np
import pandas as pd
from harness import print_table
from papers_tasks import SIMULATED_LOG

from habitus.evaluation.bootstrap import estimate, mean_of, resamples, weighted
from habitus.evaluation.metrics import measure

SEEDS = (0, 1, 2)  # of CM-PTM's and MAFN's pre-training
REAL = "Mean of the real"
# Feature sets: the vectors alone, with the profile, and with counts as well.
ALONE, WITH_PROFILE, WITH_ALL = "vectors", "profile+vectors", "all"
COUNTS = "profile+counts"


def scores(folder):
    """By feature set: the AUC, then the same under each resample of the users, which all share.

    It is a mean over the families of tasks, of the mean over their tasks. Under (metric, set) is
    that mean of another metric. A set that has several seeds also has their mean.
    """
    found, users, weights = {}, None, None
    for done in sorted(folder.glob("*.json")):
        predictions = pd.read_parquet(done.with_suffix(".parquet"))
        if users is None:
            users = np.unique(predictions.user)
            weights = np.hstack([np.ones((len(users), 1), np.float32), *resamples(len(users))])
        for features, own in predictions[~predictions.features.isin(found)].groupby("features"):
            aucs, others = defaultdict(list), []
            for task, rows in own.groupby("task"):
                family, labels, score = task.split(":")[0], rows.label.to_numpy(), rows[["score"]]
                places = np.searchsorted(users, rows.user)
                aucs[family].append(weighted(places, len(users), labels, score.to_numpy(), False))
                others.append(measure(labels, score.to_numpy(), False, 1) | {"family": family})
            found[features] = np.mean([mean_of(each)(weights) for each in aucs.values()], axis=0)
            means = pd.DataFrame(others).groupby("family")[["recall_top_5", "f1"]].mean().mean()
            found |= {(metric, features): value for metric, value in means.items()}
    return found


def over_seeds(found, features, name):
    keys = [f"{features}:{name}", *(f"{features}:{name}, seed {seed}" for seed in SEEDS[1:])]
    return np.mean([found[key] for key in keys if key in found], axis=0)


def change(draws):
    """In bold if its 95% interval leaves out zero."""
    found = estimate(draws[0], draws[1:])
    text = f"{found['value']:+.3f} ± {(found['high'] - found['low']) / 2:.3f}"
    return f"**{text}**" if found["low"] * found["high"] > 0 else text


def print_lifts(title, found, methods):
    """What each method's vectors add to the profile, and how that compares."""
    rows = [["None", f"{found['profile'][0]:.3f}", *_others(found, "profile"), *[""] * 4]]
    for name in methods:
        own = over_seeds(found, WITH_PROFILE, name)
        rivals = [over_seeds(found, WITH_PROFILE, rival) for rival in ("cm-ptm", "mafn")]
        rows.append([
            name, f"{own[0]:.3f}", *_others(found, f"{WITH_PROFILE}:{name}"),
            change(own - found["profile"]),
            *("" if np.array_equal(own, rival) else change(own - rival) for rival in rivals),
            change(over_seeds(found, WITH_ALL, name) - found[COUNTS]),
        ])  # fmt: skip
    gains = ["Over None", "Over cm-ptm", "Over mafn", "Added to counts"]
    print_table([title, "AUC", "Recall in the top 5%", "F1", *gains], rows)


def _others(found, features):
    return [f"{found[metric, features]:.3f}" for metric in ("recall_top_5", "f1")]


def print_gains(by_log, real, methods):
    rows = []
    for name in methods:
        trained, untrained = f"{ALONE}:{name}", f"{ALONE}:{name}, untrained"
        if untrained in by_log[REAL]:
            won = sum(by_log[log][trained][0] > by_log[log][untrained][0] for log in real)
            before, after = by_log[REAL][untrained], by_log[REAL][trained]
            rows.append([name, f"{before[0]:.3f}", f"{after[0]:.3f}", change(after - before), won])
    print_table(["Vectors alone", "Untrained", "Trained", "Gain", "Logs won"], rows)


def print_variants(folder, found):
    """Each beside the mean of its method's seeds, as are those seeds themselves."""
    for group in ("cm-ptm", "cm-ptm-ablations", "mafn", "mafn-ablations", "users"):
        if (done := folder / f"{group}.json").exists():
            rows = []
            for title in json.loads(done.read_text())["runs"]:
                full = over_seeds(found, WITH_PROFILE, title.split(",")[0])
                own = found[f"{WITH_PROFILE}:{title}"]
                rows.append([title, change(own - full), change(own - found["profile"])])
            print_table(["Simulated", "Over the full method", "Over None"], rows)


def print_tables(work, logs):
    by_log = {log: scores(work / log) for log in logs}
    if real := [log for log in logs if log != SIMULATED_LOG]:
        common = set.intersection(*(set(by_log[log]) for log in real))
        by_log[REAL] = {key: np.mean([by_log[log][key] for log in real], axis=0) for key in common}
    first = by_log[REAL if real else SIMULATED_LOG]
    methods = [done.stem for done in (work / logs[0]).glob("*.json")]
    methods = [name for name in methods if all(f"{ALONE}:{name}" in f for f in by_log.values())]
    methods.sort(key=lambda name: -over_seeds(first, ALONE, name)[0])
    rows = [[m, *(f"{over_seeds(f, ALONE, m)[0]:.3f}" for f in by_log.values())] for m in methods]
    rows.append(["counts", *(f"{found['counts'][0]:.3f}" for found in by_log.values())])
    print_table(["AUC of the vectors alone", *by_log], rows)
    for title in (REAL, SIMULATED_LOG):
        if title in by_log and {"cm-ptm", "mafn"} <= set(methods):
            print_lifts(title, by_log[title], methods)
    if real:
        print_gains(by_log, real, methods)
    if SIMULATED_LOG in by_log:
        print_variants(work / SIMULATED_LOG, by_log[SIMULATED_LOG])

"""Makes lists with implicit's ALS or RecTools' SASRec, for lists.py, which sends the request.

They need an environment of their own, as RecTools does not run on Python 3.14. It brings a fork of
implicit, which the last two lines replace with the original:

    micromamba create -p PEER -c conda-forge python=3.13 pytorch-cpu pip
    PEER/bin/python -m pip install "rectools[torch]==0.19.0" polars pyarrow
    PEER/bin/python -m pip uninstall -y pm-implicit
    PEER/bin/python -m pip install implicit==0.7.3

Both learn from the events of the item sources before the cutoff, and choose among the items most
used of late: 5,000 for ALS and 3,000 for SASRec. A user whom they do not know gets the most used.
Whether `next` keeps the items that a user has used is decided on the horizon before the cutoff.
Budgets are in CPU seconds on one core, so a faster machine gives them more trials or more training,
and their scores vary a little from run to run.

ALS has about 60 seconds. For two thirds of them it searches GRID, one step at a time from each
task's best settings, on the horizon before the cutoff. It is then refitted for each task.

SASRec has about 120 seconds, and trains until nine tenths of them are gone. It has RecTools'
defaults (2 blocks, dropout 0.2, softmax over the catalogue), but for those in SASREC, which make
it small enough to learn in that time. It is not tuned for each log, and may gain from more time.
"""

import json
import sys
from contextlib import redirect_stdout
from datetime import datetime
from itertools import cycle
from time import process_time

import numpy as np
import polars as pl
from polars import col
from scipy import sparse

TOP = 10
TASKS = ("next", "next-new")
ALS_ITEMS = 5000
ALS_ITERATIONS = 10
# `decay` is the number of horizons in which an event's weight falls to 1/e.
GRID = {
    "decay": (0.03, 0.1, 0.3, 1, 3, 10, 100),
    "regularization": (0.1, 3, 30, 100, 300, 1000, 3000),
    "alpha": (1, 3, 10, 30, 100, 300),
    "factors": (4, 8, 16, 32, 64, 128, 256, 512),
}
START = {"decay": 1, "regularization": 100, "alpha": 10, "factors": 64}
SASREC_ITEMS = 3000
SASREC = {"n_factors": 64, "n_heads": 2, "session_max_len": 50, "batch_size": 16, "lr": 0.005}


class Split:
    """A cutoff's past and future. `age` is in horizons, and is positive in the past."""

    def __init__(self, events, users, n_items):
        self.users = pl.DataFrame({"user": users}).with_row_index("row")
        past = events.filter(col("age") > 0)
        latest = past.filter("counts").group_by("item", "user").agg(col("age").min())
        reach = latest.group_by("item").agg(reach=(-col("age")).exp().sum().round(6))
        reach = reach.sort("reach", "item", descending=True)
        self.items = reach.head(n_items).with_row_index("column")
        self.events = past.filter("counts").join(
            self.items.select("item", "column"), on="item", maintain_order="left"
        )
        self.used = self._mask(past)
        future = events.filter("counts", col("age") <= 0).select("user", "item").unique()
        self.truth = {
            task: (self._mask(pairs), self._count(pairs))
            for task, pairs in (
                ("next", future),
                ("next-new", future.join(past, on=["user", "item"], how="anti")),
            )
        }

    def _mask(self, events):
        cells = events.select("user", "item").join(self.users, on="user")
        cells = cells.join(self.items, on="item")
        mask = np.zeros((len(self.users), len(self.items)), bool)
        mask[cells["row"], cells["column"]] = True
        return mask

    def _count(self, pairs):
        return np.bincount(pairs.join(self.users, on="user")["row"], minlength=len(self.users))

    def popular(self):
        """Scores for every user and item, for a model to overwrite where it knows the user."""
        return np.tile(self.items["reach"].to_numpy().astype(np.float32), (len(self.users), 1))

    def best(self, scores, keeps_used):
        costs = -scores if keeps_used else np.where(self.used, np.inf, -scores)
        best = np.argpartition(costs, TOP, axis=1)[:, :TOP]
        return np.take_along_axis(best, np.take_along_axis(costs, best, 1).argsort(axis=1), 1)

    def judge(self, scores):
        """Each task's NDCG, and whether it was reached by keeping the used items."""
        kept, dropped = self.best(scores, True), self.best(scores, False)
        return {
            "next": max((self._ndcg(kept, "next"), True), (self._ndcg(dropped, "next"), False)),
            "next-new": (self._ndcg(dropped, "next-new"), False),
        }

    def _ndcg(self, best, task):
        hits, counts = self.truth[task]
        discounts = 1 / np.log2(np.arange(TOP) + 2)
        gains = np.take_along_axis(hits, best, 1) @ discounts
        return float(np.mean(gains / discounts.cumsum()[counts.clip(1, TOP) - 1], where=counts > 0))

    def lists(self, scores, task, keeps_used):
        return pl.DataFrame({
            "task": task,
            "user": self.users["user"].to_numpy().repeat(TOP),
            "item": self.items["item"].gather(self.best(scores, keeps_used).ravel()),
            "score": np.tile(np.arange(TOP, 0, -1.0), len(self.users)),
        })  # fmt: skip


def read_splits(request, n_items):
    """A horizon before the cutoff, and at it."""
    before = datetime.fromisoformat(request["cutoff"]) - col("time")
    events = (
        pl.scan_parquet(request["history"])
        .drop_nulls("item")
        .select(
            "user",
            col("item").cast(pl.Categorical),
            age=before.dt.total_milliseconds() / (86_400_000 * request["horizon_days"]),
            counts=col("source").is_in(request["item_sources"]),
        )
        .collect()
    )
    earlier = events.with_columns(col("age") - 1)
    return (
        Split(earlier, request["earlier_users"], n_items),
        Split(events, request["users"], n_items),
    )


def als_scorer(split):
    """A function from settings to scores."""
    from implicit.cpu.als import AlternatingLeastSquares

    everyone, rows = np.unique(split.events["user"].to_numpy(), return_inverse=True)
    columns, ages = split.events["column"].to_numpy(), split.events["age"].to_numpy()
    uses = {}

    def score(decay, alpha, **settings):
        if decay not in uses:
            faded = np.exp(-ages / decay).astype(np.float32)
            shape = len(everyone), len(split.items)
            uses[decay] = sparse.csr_matrix((faded, (rows, columns)), shape).log1p()
        confidence = alpha * uses[decay]
        # A blank has confidence 1, so a pair that has faded far below that says nothing.
        confidence.data[confidence.data < 0.3] = 0
        confidence.eliminate_zeros()
        is_known = confidence.getnnz(axis=1) > 0
        model = AlternatingLeastSquares(
            **settings, iterations=ALS_ITERATIONS, num_threads=1, random_state=0
        )
        model.fit(confidence[is_known], show_progress=False)
        known = pl.DataFrame({"user": everyone[is_known]}).with_row_index("factor")
        known = known.join(split.users, on="user")
        scores = split.popular()
        scores[known["row"]] = model.user_factors[known["factor"]] @ model.item_factors.T
        return scores

    return score


def neighbours(settings, last):
    """One step along each axis, beginning with the step that led here from `last`."""
    found = []
    for name, values in GRID.items():
        at = values.index(settings[name])
        for step in (-1, 1):
            if 0 <= at + step < len(values):
                is_onward = (settings[name] - last[name]) * step > 0
                found.append((not is_onward, settings | {name: values[at + step]}))
    return [near for _, near in sorted(found, key=lambda pair: pair[0])]


def tune_als(split, deadline):
    """Every trial's settings and figures. The tasks take turns, and each trial counts for both."""
    score = als_scorer(split)
    trials = [(START, split.judge(score(**START)))]
    for task in cycle(TASKS):
        if process_time() > deadline:
            break
        ranked = [s for s, _ in sorted(trials, key=lambda trial: trial[1][task], reverse=True)]
        # When the best has no untried neighbour, the search goes on from the next best.
        pairs = zip(ranked, [*ranked[1:], START], strict=True)
        untried = (near for pair in pairs for near in neighbours(*pair) if near not in ranked)
        if not (settings := next(untried, None)):
            break
        trials.append((settings, split.judge(score(**settings))))
    return trials


def als(request):
    earlier, now = read_splits(request, ALS_ITEMS)
    trials = tune_als(earlier, request["seconds"] * 2 / 3)
    score, lists, chosen = als_scorer(now), [], {"trials": len(trials)}
    for task in TASKS:
        settings, figures = max(trials, key=lambda trial: trial[1][task])
        ndcg, keeps_used = figures[task]
        lists.append(now.lists(score(**settings), task, keeps_used))
        chosen[task] = settings | {"keeps_used": keeps_used, "earlier_ndcg": ndcg}
    return lists, chosen


def sequences(split, users, days):
    """A RecTools dataset with the latest items of each user, once for each day of use."""
    from rectools.dataset import Dataset

    # A basket is shuffled, or the model would learn the order of the file.
    events = split.events.join(users, on="user", how="semi", maintain_order="left")
    events = events.sample(fraction=1, shuffle=True, seed=0).with_row_index("order")
    events = events.group_by("user", "item", day=(col("age") * days).ceil()).agg(
        col("age").min(), col("order").first()
    )
    events = events.sort("age", "order", descending=True)
    events = events.filter(
        pl.int_range(pl.len(), 0, -1).over("user") <= SASREC["session_max_len"] + 1
    )
    table = events.select(
        user_id="user",
        item_id=col("item").to_physical().cast(pl.Int64),
        weight=1.0,
        datetime=pl.from_epoch(pl.int_range(pl.len())),
    )
    return Dataset.construct(table.to_pandas())


def sasrec_scores(model, split, days):
    dataset = sequences(split, split.users, days)
    found = model.recommend(
        dataset.user_id_map.external_ids, dataset, k=len(split.items), filter_viewed=False,
        add_rank_col=False, on_unsupported_targets="ignore",
    )  # fmt: skip
    items = split.items.select("column", item=col("item").to_physical().cast(pl.Int64))
    cells = pl.DataFrame({
        "user": found["user_id"].to_numpy(np.int64),
        "item": found["item_id"].to_numpy(np.int64),
        "score": found["score"].to_numpy(),
    })  # fmt: skip
    cells = cells.join(split.users, on="user").join(items, on="item")
    scores = split.popular()
    scores[cells["row"].unique()] = -1e9  # the items that it has not learnt come last
    scores[cells["row"], cells["column"]] = cells["score"]
    return scores


def sasrec(request):
    from pytorch_lightning import Trainer, seed_everything
    from pytorch_lightning.callbacks import LambdaCallback
    from rectools.models import SASRecModel
    from rectools.models.nn.transformers.lightning import TransformerLightningModule
    from torch.nn.functional import cross_entropy

    class FlatLoss(TransformerLightningModule):
        """RecTools' loss where all weights are 1, without its slow transposed softmax."""

        @classmethod
        def _calc_softmax_loss(cls, logits, y, w):
            return cross_entropy(logits.flatten(0, 1), y.flatten(), ignore_index=0)

    def stop_in_time(trainer, *_):
        trainer.should_stop = process_time() > 0.9 * request["seconds"]

    seed_everything(0, verbose=False)
    earlier, now = read_splits(request, SASREC_ITEMS)
    days = request["horizon_days"]
    active = now.events.filter(col("age") * days <= request["recent_days"])
    model = SASRecModel(**SASREC, lightning_module_type=FlatLoss, recommend_torch_device="cpu")
    # The documented way to give a model its trainer.
    model._trainer = Trainer(
        accelerator="cpu", max_epochs=-1, logger=False, enable_checkpointing=False,
        enable_progress_bar=False, enable_model_summary=False,
        callbacks=[LambdaCallback(on_train_batch_end=stop_in_time)],
    )  # fmt: skip
    model.fit(sequences(now, active, days))
    # It has trained on this horizon, which is tolerable for one choice between two.
    figures = earlier.judge(sasrec_scores(model, earlier, days))
    scores = sasrec_scores(model, now, days)
    steps = model.fit_trainer.global_step
    chosen = {"steps": steps, "epochs": round(steps / model.fit_trainer.num_training_batches, 1)}
    chosen |= {task: {"keeps_used": figures[task][1]} for task in TASKS}
    return [now.lists(scores, task, figures[task][1]) for task in TASKS], chosen


def main():
    request = json.load(sys.stdin)
    with redirect_stdout(sys.stderr):
        lists, chosen = {"als": als, "sasrec": sasrec}[sys.argv[1]](request)
    pl.concat(lists).with_columns(col("item").cast(pl.String)).write_parquet(request["output"])
    print(json.dumps({"chosen": chosen}))


if __name__ == "__main__":
    main()

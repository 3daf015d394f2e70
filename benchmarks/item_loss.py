"""For quality.py: CM-PTM's or MAFN's item loss, beside what counting alone gives.

All are on the same examples of held-out users, with a full softmax. "Own counts" are those of the
user's history before the cut, added to so many events of popularity as suits those examples best.
"""

from statistics import fmean

import numpy as np
import torch
from scipy import sparse

from habitus.history.event_index import EventIndex
from habitus.history.views import SequenceView
from habitus.history.window import HistoryWindow
from habitus.nn.losses.items import ItemCounts

BATCHES, BATCH_USERS, HISTORY_EVENTS = 8, 128, 8192
PRIOR_EVENTS = np.geomspace(1, 1e4, 17)


def item_losses(model, store):
    config, vocabulary = model.config, model.vocabulary
    history = HistoryWindow.before(store, model.cutoff)
    history = history[history.lengths > 0]
    sampler = config.sampler(history, EventIndex(history, vocabulary))
    held_out = np.flatnonzero(sampler.held_out(config.validation_share, config.seed))
    method = type(model.method)(config.model_copy(update={"negatives": "all"}), vocabulary).eval()
    method.load_state_dict(model.method.state_dict())
    by_source = method.name == "cm-ptm"
    if not by_source:
        method.tasks = ["dist"]  # the others would take long with every item
    whole = SequenceView(HISTORY_EVENTS, "source" if by_source else None)
    popularity, own, counted = _popularity(vocabulary, by_source), [], []
    for seed, plan in enumerate(sampler.epoch(held_out, BATCH_USERS, _rng(0))[:BATCHES]):
        batch, past = (sampler.batch(plan, view, _rng(seed)) for view in (method.view, whole))
        with torch.no_grad():
            own.append(float(method.losses(batch)["T3" if by_source else "dist"]))
        rows, items, shares, weights = (_next_items if by_source else _launches)(batch, config)
        uses = _uses(past, popularity.shape[1])
        prior = PRIOR_EVENTS[:, None] * popularity[rows % len(popularity), items]
        mixed = (uses[rows, items] + prior) / (uses.sum(axis=1)[rows] + PRIOR_EVENTS[:, None])
        counted.append(np.log(shares / np.vstack([prior[0], mixed])) @ weights)
    means = np.mean(counted, axis=0)
    return {"model": fmean(own), "popularity": means[0], "and own counts": means[1:].min()}


def _rng(seed):
    return np.random.default_rng(seed)


def _popularity(vocabulary, by_source):
    """[sources or 1, item codes], among the users who were trained on."""
    usage = vocabulary.usage["item"]
    events = np.zeros((len(vocabulary.sources) if by_source else 1, 1 + vocabulary.size("item")))
    np.add.at(events, (usage.sources * by_source, usage.codes), usage.events + 0.5)
    return events / events.sum(axis=1, keepdims=True).clip(1)


def _uses(past, codes):
    items = past.codes["item"].numpy()
    cells = 1.0 * (items > 0), (past.segment_ids.numpy(), items)
    return sparse.csr_array(cells, (len(past.offsets) - 1, codes))


def _next_items(batch, config):
    """T3's targets: their rows, items, shares of the row, and weights in the loss."""
    items = batch.targets.codes["item"].numpy()
    rows = np.flatnonzero(items)
    weights = (1 - config.inter_weight) / np.count_nonzero(items, axis=0)[rows % items.shape[1]]
    return rows, items.ravel()[rows], 1, weights


def _launches(batch, config):
    """The same for L_dist."""
    later = ItemCounts.of(batch.future.segment_ids, batch.future.codes["item"])
    rows, items, counts = (each.numpy().copy() for each in later)
    shares = counts / np.bincount(rows, counts)[rows]
    return rows, items, shares, shares / max(1, len(np.unique(rows)))

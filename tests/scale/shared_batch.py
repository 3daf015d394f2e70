"""Run by torchrun: takes one step of each method as a team and alone, and saves what both made."""

import sys
from pathlib import Path

import numpy as np
import torch

import habitus
from habitus.history.event_index import EventIndex
from habitus.history.sampler import BatchPlan
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.methods import find_method
from habitus.methods.baselines import bert4rec
from habitus.methods.mafn import codebook
from habitus.training.distributed import DistributedContext
from habitus.training.step import TrainingStep

# With nothing left to chance, since each process draws its own.
CASES = {
    "cm-ptm": {"item_dropout": 0},
    "cm-ptm winner": {"item_dropout": 0, "supervise": "winner"},
    "mafn": {"dropout": 0, "first_stage_epochs": 0, "codebook_size": 4, "topics": 0},
    "mafn topics": {"dropout": 0, "first_stage_epochs": 0, "fusion": "concat"},
    "bert4rec": {"dropout": 0},
    "lstm": {"behaviours": "source"},
    "autoencoder": {"dropout": 0},
    "idicl": {},
    "coles": {"shortest": 500, "longest": 500, "least_events": 2},
}
bert4rec.random_mask = lambda events, share: events.positions % 3 == 0
bert4rec.LAST_ONLY_PROBABILITY = 0
codebook.Codebook._draw = lambda self, x: x[x[:, 0].argsort()[: len(self.entries)]]


def step(store, case, distributed, users):
    history = HistoryWindow.before(store, store.last_time + 1)
    vocabulary, kind = Vocabulary.build(history), find_method(case.split()[0])
    config = kind.config_type(dim=8, cuts="last", **CASES[case]).fitted(history, vocabulary)
    event_index = EventIndex(history, vocabulary)
    sampler = config.sampler(history, event_index)
    torch.manual_seed(distributed.rank)  # the leader's weights must win
    method = kind(config, vocabulary)
    method.prepare(sampler, event_index)
    training = TrainingStep(method, sampler, config.precision, distributed)
    found = {}

    def keep(*_):
        for name, weights in method.named_parameters():
            if weights.grad is not None:
                found[name] = weights.grad.to_dense()
                if weights.grad.is_sparse:
                    found[f"rows of {name}"] = weights.grad.coalesce().indices()

    training.optimizer.step = keep
    method.before_step(1, len(users), 0)
    own = training.train(training.load(BatchPlan(users), np.random.default_rng(0)), 1, 0)
    (loss,) = distributed.all_reduce(own.item())
    return found | method.state_dict(prefix="state of ") | {"loss": torch.tensor(loss)}


store, folder = habitus.Store(sys.argv[1]), Path(sys.argv[2])
distributed = DistributedContext.join(torch.device("cpu"))
batches = {case: (case, np.arange(21)) for case in CASES} | {"one": ("cm-ptm", np.arange(1))}
results = {
    "together": {
        name: step(store, *batch[:1], distributed, batch[1]) for name, batch in batches.items()
    }
}
if distributed.is_leader:
    alone = DistributedContext(distributed.device)
    results["alone"] = {name: step(store, b[0], alone, b[1]) for name, b in batches.items()}
torch.save(results, folder / f"{distributed.rank}.pt")

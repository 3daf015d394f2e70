"""For gpu.py: trains every method on a device, and compares what it computes with the CPU."""

import copy

import numpy as np
import torch
from harness import print_table
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

import habitus
from habitus.history.event_index import EventIndex
from habitus.history.window import HistoryWindow
from habitus.nn.transformer import Dropout
from habitus.progress import console

MAX_DIFFERENCE = 1e-3
DRAWS = {torch.rand, torch.rand_like, torch.randint, torch.randint_like, torch.randperm}
# With these, a whole run draws nothing on the device, and so can be repeated on the CPU.
WITHOUT_DRAWS = {"item_dropout": 0, "negatives": "all", "most_items": 5000, "precision": "float32"}


class SameDraws(TorchFunctionMode):
    """Devices have different generators, so this draws on the CPU, and turns dropout off."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function is F.dropout:
            return args[0]
        if function not in DRAWS:
            return function(*args, **kwargs)
        device = kwargs.pop("device", args[0].device if torch.is_tensor(args[0]) else "cpu")
        return function(*(a.cpu() if torch.is_tensor(a) else a for a in args), **kwargs).to(device)


def difference(expected, found):
    expected, found = (torch.as_tensor(x).double().cpu() for x in (expected, found))
    return float((expected - found).norm() / expected.norm())


def vectors(model, store, device):
    column = model.embed(store, device=device)["embedding"]
    return column.combine_chunks().flatten().to_numpy().copy()


def losses_and_gradients(model, store, device):
    """Of one training batch, in float32."""
    history, rng = HistoryWindow.before(store, model.cutoff), np.random.default_rng(0)
    sampler = model.config.sampler(history, EventIndex(history, model.vocabulary))
    plan = sampler.epoch(np.arange(len(sampler.history)), 64, rng)[0]
    method = copy.deepcopy(model.method).to(device).train()
    method.before_step(epochs=1000, examples=10**9, time_fraction=1)  # with every term at work
    for module in method.modules():
        module.training &= not isinstance(module, Dropout)
    torch.manual_seed(0)
    with SameDraws():
        losses = method.losses(sampler.batch(plan, method.view, rng).to(torch.device(device)))
    sum(losses.values()).backward()
    grads = [w.grad.to_dense().ravel() for w in method.parameters() if w.grad is not None]
    return torch.stack(list(losses.values())).detach(), torch.cat(grads)


def check_agreement(store, device, methods):
    store, console.quiet, differences = habitus.Store(store), True, {}
    for name in methods or [method["name"] for method in habitus.list_methods()]:
        model = habitus.pretrain(store, name, epochs=2, cuts=1, device=device)
        results = [
            (vectors(model, store, where), *losses_and_gradients(model, store, where))
            for where in ("cpu", device)
        ]
        differences[name] = list(map(difference, *results))
    settings = {"epochs": 3, "cuts": 1, "batch_size": 64, **WITHOUT_DRAWS}
    results = []
    for where in ("cpu", device):
        model = habitus.pretrain(store, "cm-ptm", device=where, **settings)
        results.append([vectors(model, store, where), model.training["validation_loss"]])
    differences["cm-ptm, trained on each"] = list(map(difference, *results))
    rows = [[name, *(f"{gap:.0e}" for gap in gaps)] for name, gaps in differences.items()]
    print_table(["Difference from the CPU", "Vectors", "Losses", "Gradients"], rows)
    if not all(gap < MAX_DIFFERENCE for gaps in differences.values() for gap in gaps):
        raise SystemExit(f"{device} disagrees with the CPU.")

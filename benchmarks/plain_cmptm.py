"""The speed baseline for CM-PTM: padded float32, nn.MultiheadAttention, full softmax, dense Adam.

python benchmarks/plain_cmptm.py [--device cpu] [--batch 512] [--steps 3]

It prints users per second for its fastest step of training and of embedding, with a batch of the
paper's shape already on the device.
"""

import argparse
import json
from timeit import repeat

import numpy as np
import torch
from paper_shaped import APPS, CATEGORIES, MEAN_EVENTS, draw_apps, draw_lengths
from torch import nn
from torch.nn import functional as F

DIM, HEADS, LENGTH = 64, 2, 256
SIZES = {"category": CATEGORIES, "app": APPS, "action": 3}
# What each source's cascade predicts, from coarse to fine.
LEVELS = [("category", "app", "action"), ("category", "app"), ("category", "app")]


def perceptron(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, DIM), nn.ReLU(), nn.Linear(DIM, outputs))


class Level(nn.Module):
    """Predicts one field, from the user and from what the level above passes down."""

    def __init__(self, size):
        super().__init__()
        self.from_user = perceptron(2 * DIM, DIM)
        self.mix = nn.MultiheadAttention(DIM, num_heads=1, batch_first=True)
        self.classify = nn.Linear(DIM, size)
        self.pass_down = perceptron(DIM, DIM)

    def forward(self, user, above, target):
        both = torch.stack((self.from_user(user), above), dim=1)
        mixed, _ = self.mix(both, both, both, need_weights=False)
        mixed = mixed.sum(dim=1)
        return F.cross_entropy(self.classify(mixed), target), self.pass_down(mixed)


class Source(nn.Module):
    """A source's events attend to the other sources' events, and to each other."""

    def __init__(self, levels):
        super().__init__()
        self.position = nn.Parameter(0.02 * torch.randn(LENGTH, DIM))
        self.attentions = nn.ModuleList(
            nn.MultiheadAttention(DIM, HEADS, bias=False, batch_first=True) for _ in range(2)
        )
        self.levels = nn.ModuleDict({name: Level(SIZES[name]) for name in levels})

    def forward(self, own, others):
        """Each argument is a pair: events, and which of them are padding."""
        queries, is_real = own[0], ~own[1][..., None]
        halves = []
        for attention, (keys, is_padding) in zip(self.attentions, (others, own), strict=True):
            attended, _ = attention(queries, keys, keys, is_padding, need_weights=False)
            halves.append((attended * is_real).sum(dim=1) / is_real.sum(dim=1))
        return torch.hstack(halves)


class PlainCMPTM(nn.Module):
    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleDict({name: nn.Embedding(n, DIM) for name, n in SIZES.items()})
        self.sources = nn.ModuleList(map(Source, LEVELS))
        self.which_source = perceptron(2 * DIM, len(LEVELS))
        self.pass_down = perceptron(len(LEVELS), DIM)

    def embed(self, batch):
        """A vector from each source."""
        tokens = sum(table(batch[name]) for name, table in self.tables.items())
        tokens = tokens + torch.stack([source.position for source in self.sources])[:, None]
        sequences = [(tokens[n], batch["is_padding"][n]) for n in range(len(self.sources))]
        vectors = []
        for source, own in zip(self.sources, sequences, strict=True):
            events, padding = zip(*(other for other in sequences if other is not own), strict=True)
            vectors.append(source(own, (torch.hstack(events), torch.hstack(padding))))
        return vectors

    def forward(self, batch):
        total = 0
        for n, user in enumerate(self.embed(batch)):
            guess = self.which_source(user)
            total += F.cross_entropy(guess, batch["next source"])
            above = self.pass_down(guess)
            for name, level in self.sources[n].levels.items():
                loss, above = level(user, above, batch[f"next {name}"][n])
                total += loss
        return total / 2


def make_batch(users, device):
    rng = np.random.default_rng(0)
    lengths = np.stack([draw_lengths(rng, source, users) for source in MEAN_EVENTS])
    batch = {
        "is_padding": lengths[..., None] <= np.arange(LENGTH),
        "next source": rng.integers(len(LEVELS), size=users),
    }
    for prefix, shape in {"": (*lengths.shape, LENGTH), "next ": lengths.shape}.items():
        apps = draw_apps(rng, shape)
        batch[f"{prefix}app"] = apps
        batch[f"{prefix}category"] = apps % CATEGORIES
        batch[f"{prefix}action"] = rng.integers(SIZES["action"], size=shape)
    return {name: torch.tensor(array, device=device) for name, array in batch.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=512)
    parser.add_argument("--steps", type=int, default=3)
    args = parser.parse_args()
    torch.manual_seed(0)
    model, batch = PlainCMPTM().to(args.device), make_batch(args.batch, args.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)

    # Each job ends by reading a number, which waits for a GPU to finish.
    def train():
        optimizer.zero_grad()
        (loss := model(batch)).backward()
        optimizer.step()
        loss.item()

    def embed():
        with torch.no_grad():
            torch.hstack(model.embed(batch)).sum().item()

    rates = {}
    for job in (train, embed):
        _warm_up, *seconds = repeat(job, number=1, repeat=1 + args.steps)
        rates[job.__name__] = round(args.batch / min(seconds))
    print(json.dumps(rates))


if __name__ == "__main__":
    main()

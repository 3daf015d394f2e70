"""The speed baseline for MAFN: padded float32, nn.TransformerEncoder, full softmax, dense Adam.

python benchmarks/plain_mafn.py LOG [--batch 32] [--steps 3] [--dropout 0.1]

It prints users per second for its fastest training step, with the batch already in memory. On a
CPU it is faster for each user, and far smaller, with a small batch than with the paper's 256.
"""

import argparse
import json
import time

import pyarrow.parquet as pq
import torch
from torch import nn
from torch.nn import functional as F

APPS, CATEGORIES, DAYS, LENGTH, DIM, CODES = 10_404, 100, 93, 512, 64, 32


class Encoder(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        layer = nn.TransformerEncoderLayer(DIM, 2, 4 * DIM, dropout, "gelu", batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.inputs = nn.Sequential(nn.LayerNorm(DIM), nn.Dropout(dropout))

    def forward(self, first, tokens, apps):
        x = self.inputs(torch.cat([first[:, None], tokens], 1))
        return self.layers(x, src_key_padding_mask=F.pad(apps == 0, (1, 0)))


class PlainMAFN(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        sizes = (APPS + 1, CATEGORIES, DAYS, 2, LENGTH)
        self.apps, self.categories, self.days, self.types, self.positions = (
            nn.Embedding(n, DIM) for n in sizes
        )
        nn.init.normal_(self.apps.weight, std=0.1)
        self.short, self.long, self.decoder = (Encoder(dropout) for _ in range(3))
        self.autoencoder = nn.Sequential(
            nn.Linear(DIM, 32), nn.LeakyReLU(0.1), nn.Linear(32, DIM), nn.LeakyReLU(0.1)
        )
        self.predict, self.pool, self.f_short, self.f_long, self.form = (
            nn.Linear(DIM, DIM) for _ in range(5)
        )
        self.codebook = torch.randn(CODES, DIM)

    def forward(self, launches, changes, types, days, retention, future, sets):
        table, batch = self.apps.weight, len(launches)
        r = F.normalize(retention) @ table
        ae = F.binary_cross_entropy_with_logits(
            self.autoencoder(r) @ table.T, retention, pos_weight=torch.tensor(300)
        )

        def tokens(apps):
            return self.apps(apps) + self.categories(apps % CATEGORIES)

        when = self.days(days) + self.positions.weight
        keep = F.pad(launches > 0, (1, 0), value=True)[..., None]
        e_s = (self.short(r, tokens(launches) + when, launches) * keep).sum(1) / keep.sum(1)
        dist = F.cross_entropy(self.predict(e_s) @ table.T, future)

        slots = when + self.types(types)
        e_l = self.pool(self.long(r, tokens(changes) + slots, changes)[:, 0]).tanh()
        logits = self.decoder(e_l, slots, changes)[:, 1:] @ table.T
        re = F.cross_entropy(logits.flatten(0, 1), changes.flatten(), ignore_index=0)

        u_in, u_no, u_un = (
            F.normalize(self.pool(self.long(torch.zeros_like(r), self.apps(s), s)[:, 0]).tanh())
            for s in sets
        )
        scores = torch.column_stack([(u_in * u_no).sum(1), u_in @ u_un.T])
        sem = F.cross_entropy(scores / 0.1, torch.zeros(batch, dtype=torch.int64))
        p, q = (
            F.normalize(f(e) + self.codebook[torch.cdist(e, self.codebook).argmin(1)])
            for f, e in ((self.f_short, e_s), (self.f_long, e_l))
        )
        return ae + dist + re + sem + F.cross_entropy(self.form(p) @ q.T / 0.1, torch.arange(batch))


def make_batch(log, users):
    """The log's first users. Each tensor is padded only to its longest sequence, or to 512."""
    events = pq.read_table(log, filters=[("user", "<", users)]).to_pandas().sort_values("time")

    def padded(some, column="item"):
        rows = [torch.tensor(own[column].to_numpy()[-LENGTH:]) for _, own in some.groupby("user")]
        return nn.utils.rnn.pad_sequence(rows, batch_first=True)

    def full(apps):
        return F.pad(apps, (0, LENGTH - apps.shape[1]))

    def bag(apps):
        return torch.zeros(users, APPS + 1).scatter_add_(1, apps, (apps > 0).float())

    changes = events[events.action != "launch"].groupby("user").tail(LENGTH)
    launches, apps = full(padded(events[events.action == "launch"])), full(padded(changes))
    types = full(padded(changes.assign(type=(changes.action == "install") * 1), "type"))
    installs, uninstalls = (
        torch.where(types == kind, apps, 0).sort(descending=True).values for kind in (1, 0)
    )
    sets = [
        s[:, : (s > 0).sum(1).max()]
        for s in (installs, (installs > 0) * (APPS - installs), uninstalls)
    ]
    future = F.normalize(bag(launches), p=1)
    return launches, apps, types, torch.randint_like(apps, DAYS), bag(installs).sign(), future, sets


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--dropout", type=float, default=0.1)
    args = parser.parse_args()
    torch.manual_seed(0)
    model, batch = PlainMAFN(args.dropout), make_batch(args.log, args.batch)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    seconds = []
    for _ in range(args.steps + 1):
        started = time.perf_counter()
        optimizer.zero_grad()
        model(*batch).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - started)
    print(json.dumps({"train": args.batch / min(seconds[1:])}))


if __name__ == "__main__":
    main()

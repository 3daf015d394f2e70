"""Trains pytorch-lifestream's CoLES and embeds every user, for coles.py, which sends the request.

It needs an environment of its own, with pytorch-lifestream 0.7.0 and pyarrow. The encoder is a GRU
of width 128, and the loss is the library's default. The library makes no features of time, so it
is given each event's hour, weekday, age and distance from the one before.
"""

import json
import sys
from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd
import torch
from ptls.data_load.datasets import MemoryMapDataset, inference_data_loader
from ptls.frames import PtlsDataModule
from ptls.frames.coles import ColesDataset, CoLESModule
from ptls.frames.coles.split_strategy import SampleSlices
from ptls.nn import RnnSeqEncoder, TrxEncoder
from pytorch_lightning import Trainer, seed_everything

BATCH_SIZE = 64
FIRST_CODE = 2  # 0 is padding, and 1 a missing value


def doublings(spans):
    return np.floor(np.log2(spans.dt.total_seconds().fillna(0) + 1))


def read_sequences(history, cutoff):
    """Each user's record, as the library takes it, and the number of codes in each field."""
    events = pd.read_parquet(history).sort_values(["user", "time"], ignore_index=True)
    time = events["time"]
    fields = {
        "gap": doublings(time.groupby(events["user"]).diff()),
        "age": doublings(pd.Timestamp(cutoff) - time),
        "hour": time.dt.hour,
        "weekday": time.dt.day_of_week,
        **events[["source", "action", "item", "category"]],
    }
    tensors = {
        name: torch.from_numpy(column.factorize()[0] + FIRST_CODE)
        for name, column in fields.items()
    }
    sizes = {name: 1 + codes.max().item() for name, codes in tensors.items()}
    tensors["event_time"] = torch.arange(len(events))
    records = {
        user: {name: tensor[rows[0] : rows[-1] + 1] for name, tensor in tensors.items()}
        for user, rows in events.groupby("user").indices.items()
    }
    return records, sizes


def length(record):
    return len(record["event_time"])


def train(records, sizes, epochs, least_events, shortest, longest):
    tables = {name: {"in": size, "out": 16} for name, size in sizes.items()}
    encoder = RnnSeqEncoder(
        trx_encoder=TrxEncoder(embeddings=tables, embeddings_noise=0.003),
        type="gru",
        hidden_size=128,
    )
    module = CoLESModule(
        encoder,
        optimizer_partial=partial(torch.optim.Adam, lr=1e-3),
        lr_scheduler_partial=partial(torch.optim.lr_scheduler.StepLR, step_size=30, gamma=0.9),
    )
    examples = ColesDataset(
        MemoryMapDataset([record for record in records if length(record) >= least_events]),
        splitter=SampleSlices(split_count=5, cnt_min=shortest, cnt_max=longest),
    )
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    trainer = Trainer(max_epochs=epochs, **quiet)
    trainer.fit(module, PtlsDataModule(train_data=examples, train_batch_size=BATCH_SIZE))
    return partial(trainer.predict, module)


def main():
    request = json.load(sys.stdin)
    seed_everything(0, verbose=False)
    started = perf_counter()
    records, sizes = read_sequences(request["history"], request["cutoff"])
    embed = train(records.values(), sizes, **request["settings"])
    seconds = [perf_counter() - started]
    users = sorted(records, key=lambda user: length(records[user]))  # for less padding
    batches = inference_data_loader(
        [records[user] for user in users], max_seq_len=1000, batch_size=BATCH_SIZE
    )
    vectors = torch.cat(embed(batches)).numpy()
    pd.DataFrame({"user": users, "embedding": list(vectors)}).to_parquet(request["output"])
    print(json.dumps([*seconds, perf_counter() - started]))


if __name__ == "__main__":
    main()

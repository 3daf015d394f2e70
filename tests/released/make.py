"""Writes a store, models and their vectors, for later releases to open.

python make.py FOLDER    with the release whose formats are to be kept; v1 is from 67aa5dc
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

import habitus

SMALL = {"dim": 4, "layers": 1, "blocks": 1, "hidden": 8, "field_dim": 2, "topics": 4, "length": 16}
QUICK = {"epochs": 1, "cuts": 2, "batch_size": 32}
UNTIL, AT = "2023-02-20", "2023-02-24"

folder = Path(sys.argv[1])
events = habitus.simulate(24, days=28, games=24).events
pq.write_table(events, folder / "events.parquet", compression="zstd")
is_early = pc.less(events["time"].cast("timestamp[us]"), np.datetime64(AT, "us"))
habitus.ingest(events.filter(is_early), folder / "store")
store = habitus.ingest(events.filter(pc.invert(is_early)), folder / "store", append=True)

vectors = {}
for method in habitus.list_methods():
    name, settings = method["name"], {k: v for k, v in SMALL.items() if k in method["settings"]}
    if name in ("forecast", "cm-ptm", "mafn", "bert4rec", "lstm", "coles"):
        model = habitus.pretrain(store, name, until=UNTIL, output=folder / name, **QUICK | settings)
        if name != "cm-ptm":  # which keeps its checkpoint
            model.save(folder / name)
        vectors[name] = np.array(model.embed(store, at=AT)["embedding"].to_pylist(), np.float32)
np.savez_compressed(folder / "vectors.npz", **vectors)

"""The server's store in memory equals the one on disk."""

import numpy as np
import pandas as pd
from logs import stored_rows

import habitus
from habitus.store.in_memory import store_of


def test_events_in_memory_are_stored_as_ingest_stores_them(log, tmp_path):
    items = log.item.replace({"1": "1.0", "2": "cafe\u0301", "3": "café", "4": ""})
    log = log.assign(item=items, value=log.value.mask(log.value > 90, np.inf).mask(log.value < 9))
    shuffled = log.sample(frac=1, random_state=0).sort_values("user", kind="stable")
    columns = shuffled.astype(object).where(shuffled.notna(), None).to_dict("list")
    in_memory = store_of(shuffled.time.to_numpy("datetime64[us]").astype(int), columns)
    pd.testing.assert_frame_equal(
        stored_rows(in_memory), stored_rows(habitus.ingest(log, tmp_path))
    )

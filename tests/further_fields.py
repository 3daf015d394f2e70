"""Adds two fields to the schema, and takes them through every verb. Run by test_schema.py."""

import sys
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter

import habitus
from habitus import schema
from habitus.schema import Field, Schema

schema.SCHEMA = Schema((
    *schema.SCHEMA.fields,
    Field("channel", "category", "How they came.", aliases=("medium",), max_distinct=5),
    Field("discount", "number", "The amount taken off."),
))  # fmt: skip

from logs import QUICK, matrix, random_log, stored_rows  # noqa: E402

from habitus.serving.events import Events  # noqa: E402
from habitus.serving.vectors import embed_events  # noqa: E402

folder = Path(sys.argv[1])
log = random_log().drop_duplicates().sort_values("time", ignore_index=True)
log["channel"] = np.array(["web", "app", "mail"])[log.index % 3]
log["discount"] = log.index / 4


def assert_holds(store, events):
    rows = stored_rows(store).sort_values("discount")
    assert rows.discount.tolist() == events.discount.tolist()
    assert rows.channel.tolist() == events.channel.tolist()


# Found by an alias, and appended from an export that overlaps.
log[:1300].rename(columns={"channel": "Medium"}).to_csv(folder / "log.csv", index=False)
habitus.ingest(folder / "log.csv", folder / "store")
assert_holds(store := habitus.ingest(log[1000:], folder / "store", append=True), log)
described = habitus.inspect(store)
assert (described["columns"]["channel"], described["unused_columns"]) == ("Medium", [])
habitus.forget(store, [3])
assert_holds(habitus.Store(folder / "store"), log[log.user != 3])

with pytest.raises(habitus.HabitusError, match=r"channel column.*limit is 5"):
    habitus.inspect(log.assign(channel=log.index))
with pytest.raises(habitus.HabitusError, match=r"a discount that is not.*--column discount="):
    habitus.inspect(log.assign(discount="much"))

request = f'{{"events": {log.to_json(orient="records", date_format="iso")}}}'
for method in ("forecast", "lstm"):
    habitus.pretrain(log, method, output=folder / method, **QUICK)
    model = habitus.load(folder / method)
    assert model.summary()["vocabulary"]["channel"] == 3
    vectors = matrix(model.embed(log))
    served = embed_events(model, TypeAdapter(Events).validate_json(request), False)["users"]
    served = [user["embedding"] for user in sorted(served, key=lambda user: user["user"])]
    np.testing.assert_allclose(served, vectors, atol=1e-4)
# The baselines embed every categorical field.
assert not np.allclose(matrix(model.embed(log.assign(channel="web"))), vectors)

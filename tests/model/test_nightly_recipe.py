"""The manual's nightly job."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from logs import QUICK, matrix

import habitus


def test_the_nightly_recipe(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "production.md").read_text(encoding="utf-8")
    recipe = re.search(r"## The nightly job.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    log = habitus.simulate(150, days=30, games=24).events.to_pandas()
    is_last_day = log.time >= "2023-02-28"
    store = habitus.ingest(log[~is_last_day], tmp_path / "store")
    model = habitus.pretrain(store, output=tmp_path / "model", **QUICK)
    (tmp_path / "logs").mkdir()
    log[is_last_day].to_csv(tmp_path / "logs" / "2023-02-28.csv", index=False)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["sh", "-c", recipe, "nightly", "2023-02-28", "2023-03-01"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        check=True,
    )
    written = pd.read_parquet(tmp_path / "vectors" / "2023-03-01.parquet")
    np.testing.assert_allclose(
        np.stack(written.embedding), matrix(model.embed(log, at="2023-03-01")), atol=1e-5
    )
    assert json.loads((tmp_path / "drift.json").read_text())["events_since"] == is_last_day.sum()

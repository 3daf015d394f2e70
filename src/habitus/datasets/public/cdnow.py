"""Purchases at the CD shop CDNOW, from Peter Fader and Bruce Hardie (2001)."""

import pyarrow as pa

from habitus.datasets.public.download import Download
from habitus.datasets.public.recipe import Fingerprint, Recipe

EVENTS = """
    SELECT
        cells[1] AS user, strptime(cells[2], '%Y%m%d') AS time, 'shop' AS source,
        'purchase' AS action, NULL AS item, NULL AS category, cells[4] AS value,
        cells[3]::INTEGER AS discs
    FROM raw_lines
    WHERE cells[1] <> 'customer_id'
"""


def _read(download: Download) -> dict[str, pa.Table]:
    lines = download.read("CDNOW_master.txt").decode("utf-8-sig").splitlines()
    return {"lines": pa.table({"cells": [line.split() for line in lines]})}


RECIPE = Recipe(
    read=_read,
    queries={"events": EVENTS},
    expected=Fingerprint(23_570, 69_659, "587ebf484d785449"),
    origin="CDNOW_master.zip from https://www.brucehardie.com/datasets/",
)

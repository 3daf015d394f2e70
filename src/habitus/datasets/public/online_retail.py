"""A year of a British online shop's invoices, from Daqing Chen and the UCI repository."""

import io

import pyarrow as pa

from habitus.datasets.public.download import Download
from habitus.datasets.public.recipe import Fingerprint, Recipe

EVENTS = """
    SELECT
        CustomerID AS user, InvoiceDate AS time, 'shop' AS source,
        if(starts_with(InvoiceNo, 'C'), 'cancel', 'purchase') AS action, StockCode AS item,
        NULL AS category, Quantity::DOUBLE * UnitPrice::DOUBLE AS value
    FROM raw_sales
"""
USERS = """
    SELECT CustomerID::BIGINT AS user, arg_min(Country, line) AS country
    FROM raw_sales
    GROUP BY ALL
"""
ITEMS = """
    SELECT
        StockCode AS item, trim(arg_min(Description, line)) AS description,
        arg_min(UnitPrice, line)::FLOAT AS price
    FROM raw_sales
    GROUP BY ALL
"""


def _read(download: Download) -> dict[str, pa.Table]:
    """The rows that have a customer, as text, since codes are a mix of numbers and words."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(download.read("Online Retail.xlsx")))
        header, *rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    except CalamineError as error:
        raise ValueError(error) from None
    if "CustomerID" not in header:
        raise ValueError("its first row has no CustomerID")
    customer = header.index("CustomerID")
    rows = [row for row in rows if row[customer] != ""]
    columns = {
        str(name): pa.array([str(row[n]).removesuffix(".0") for row in rows], pa.string())
        for n, name in enumerate(header)
    }
    return {"sales": pa.table(columns | {"line": pa.arange(0, len(rows))})}


RECIPE = Recipe(
    read=_read,
    queries={"events": EVENTS, "users": USERS, "items": ITEMS},
    expected=Fingerprint(4_372, 406_829, "b6f56311a8769172"),
    origin="the zip file from https://archive.ics.uci.edu/dataset/352/online+retail",
)

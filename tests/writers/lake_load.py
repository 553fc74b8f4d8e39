"""Loads the shop of docs/guides/lake.md into a folder, with two faults.

Usage: lake_load.py URL FOLDER
"""

import sys
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake
from psycopg.rows import dict_row


def main(url: str, lake: Path) -> None:
    with psycopg.connect(url, row_factory=dict_row) as shop:

        def fetch(rows: str) -> pa.Table:
            query = f"SELECT *, now() AS _loaded_at FROM {rows}"
            return pa.Table.from_pylist(shop.execute(query.encode()).fetchall())

        # The first day is cut short, and the second is loaded twice.
        for batch in "id NOT BETWEEN 91 AND 100", "order_date = '2026-03-02'":
            orders = fetch(f"orders WHERE {batch}")
            write_deltalake(lake / "orders", orders, mode="append", partition_by=["order_date"])
        (lake / "customers").mkdir()
        pq.write_table(fetch("customers"), lake / "customers" / "part-0.parquet")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

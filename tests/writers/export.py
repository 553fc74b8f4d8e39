"""Exports a table of everything.sql with each tool: export.py URL TABLE FOLDER.

A column that a tool refuses to write is given to it as text, as its user would do.
"""

import sys
from pathlib import Path

import deltalake
import duckdb
import pandas
import polars
import psycopg
import sqlalchemy

DUCKDB_TYPES = {
    "exact": "DECIMAL(38,9)",
    "mood": "ENUM('sad', 'ok', 'very happy')",
    "docb": "JSON",
    "address": "VARCHAR",
    "period": "VARCHAR",
    "tags": "MAP(VARCHAR, VARCHAR)",
    "spot": "STRUCT(x DOUBLE, y DOUBLE)",
}
NOT_IN_PANDAS = {"doc", "docb", "address", "period", "uids"}
NOT_IN_POLARS = NOT_IN_PANDAS | {"uid"}
NOT_IN_DELTA = NOT_IN_POLARS | {"clock", "zoned_clock", "span"}


class Table:
    """The table on PostgreSQL."""

    def __init__(self, url: str, name: str) -> None:
        self.url = url.replace("postgres://", "postgresql://")
        self.name = name
        self.connection = psycopg.connect(self.url)
        samples = self.connection.execute("SELECT name, type FROM samples ORDER BY place")
        self.types: dict[str, str] = {"id": "int", **dict(samples.fetchall())}

    def query(self, as_text: set[str]) -> str:
        """Selects all its rows, with some columns as PostgreSQL prints them."""
        printed = "CASE WHEN {0} IS NOT NULL THEN concat({0}) END AS {0}"
        columns = [printed.format(name) if name in as_text else name for name in self.types]
        return f"SELECT {', '.join(columns)} FROM {self.name} ORDER BY id"


def with_copy(table: Table, folder: Path) -> None:
    for name, options in [("copy.txt", ""), ("copy.csv", "(FORMAT csv, HEADER)")]:
        with table.connection.cursor().copy(f"COPY {table.name} TO STDOUT {options}") as rows:
            (folder / name).write_bytes(b"".join(bytes(row) for row in rows))


def with_duckdb(table: Table, folder: Path) -> None:
    """DuckDB's reader of PostgreSQL is a download, so the values go in as text and as JSON."""
    types = {name: DUCKDB_TYPES.get(name, type) for name, type in table.types.items()}
    sent, taken = [], []
    for name, type in types.items():
        if name == "bytes":
            sent.append("encode(bytes, 'hex')")
            taken.append("unhex(?::VARCHAR)")
        elif name == "spot":
            sent.append("""'{"x": ' || spot[0] || ', "y": ' || spot[1] || '}'""")
            taken.append(f"?::VARCHAR::JSON::{type}")
        elif type.endswith("[]") or name == "tags":
            sent.append(f"to_jsonb({name})::text")
            taken.append(f"?::VARCHAR::JSON::{type}")
        else:
            sent.append(f"CASE WHEN {name} IS NOT NULL THEN concat({name}) END")
            taken.append(f"?::VARCHAR::{type}")
    rows = table.connection.execute(f"SELECT {', '.join(sent)} FROM {table.name}").fetchall()
    duck = duckdb.connect(config={"autoinstall_known_extensions": False})
    duck.execute(f"CREATE TABLE t ({', '.join(f'{name} {type}' for name, type in types.items())})")
    duck.executemany(f"INSERT INTO t VALUES ({', '.join(taken)})", rows)
    for extension in ["parquet", "csv", "jsonl"]:
        duck.execute(f"COPY t TO '{folder}/duckdb.{extension}'")


def with_pandas(table: Table, folder: Path) -> None:
    engine = sqlalchemy.create_engine(table.url.replace("postgresql:", "postgresql+psycopg:"))
    frame = pandas.read_sql(table.query(NOT_IN_PANDAS), engine, index_col="id")
    frame.to_parquet(folder / "pandas.parquet")
    # Python's spelling of a list of dates is a program, and no format.
    frame = pandas.read_sql(table.query(NOT_IN_PANDAS | {"days", "instants"}), engine)
    frame.to_csv(folder / "pandas.csv", index=False)


def with_polars(table: Table, folder: Path) -> None:
    frame = polars.read_database(table.query(NOT_IN_POLARS), table.connection)
    frame.write_parquet(folder / "polars.parquet")
    frame = polars.read_database(table.query(NOT_IN_POLARS | {"bytes"}), table.connection)
    frame.write_ndjson(folder / "polars.jsonl")


def with_deltalake(table: Table, folder: Path) -> None:
    frame = polars.read_database(table.query(NOT_IN_DELTA), table.connection)
    deltalake.write_deltalake(folder / "delta", frame.to_arrow(), partition_by=["flag"])


def main(url: str, name: str, folder: str) -> None:
    table = Table(url, name)
    for export in [with_copy, with_duckdb, with_pandas, with_polars, with_deltalake]:
        export(table, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])

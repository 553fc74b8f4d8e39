"""DuckDB's entry in the race. It runs in the peers' own environment.

duck.py SOURCE TABLE TARGET TABLE    prints the key and the side of each differing row
"""

import sys
import sysconfig
from pathlib import Path
from urllib.parse import urlsplit

import duckdb


def table(connection: duckdb.DuckDBPyConnection, alias: str, place: str, name: str) -> str:
    url = urlsplit(place)
    if place.endswith(".jsonl"):
        # The format of times that DuckDB guesses fails on a whole second, so it gets the types.
        types = {row[0]: row[1] for row in connection.execute(f"DESCRIBE '{place}'").fetchall()}
        return f"read_json('{place}', columns = {types})"
    if not url.scheme:
        return f"'{place}'"
    engine = "mysql" if url.scheme == "mysql" else "postgres"
    packages = Path(sysconfig.get_path("purelib"))
    (extension,) = packages.glob(f"duckdb_extension_{engine}_scanner/**/*.duckdb_extension")
    connection.execute(f"LOAD '{extension}'")
    connection.execute(f"ATTACH '{place}' AS {alias} (TYPE {engine}, READ_ONLY)")
    return f"{alias}.{name}"


def main(*words: str) -> None:
    connection = duckdb.connect(config={"autoinstall_known_extensions": "false"})
    source = table(connection, "one", *words[:2])
    target = table(connection, "other", *words[2:])
    columns = [row[0] for row in connection.execute(f"DESCRIBE FROM {source}").fetchall()]
    differs = " OR ".join(f"a.{name} IS DISTINCT FROM b.{name}" for name in columns)
    sql = f"SELECT a.*, b.* FROM {source} a FULL JOIN {target} b ON a.id = b.id WHERE {differs}"
    for row in connection.execute(sql).fetchall():
        for sign, key in ("-", row[0]), ("+", row[len(columns)]):
            if key is not None:
                print(sign, key)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The tables of orders.sql: their copies on MariaDB, their planted differences, the hash floor."""

import json
import shlex
import tempfile
from pathlib import Path

from harness import Database, Measured, measure

Counts = tuple[int, int, int]

COLUMNS = "id, customer_id, qty, amount, weight, status, descr, paid, order_date, updated_at, note"
MYSQL_COLUMNS = """customer_id int NOT NULL, qty int NOT NULL, amount decimal(12,2) NOT NULL,
  weight double NOT NULL, status varchar(20) NOT NULL, descr text NOT NULL, paid boolean NOT NULL,
  order_date date NOT NULL, updated_at datetime(6) NOT NULL, note text"""
DIGEST = f"substr(md5(concat_ws('|', {COLUMNS})), 1, 15)"
POSTGRES_FLOOR = f"SELECT count(*), sum(('x' || {DIGEST})::bit(60)::bigint) FROM orders"
MYSQL_FLOOR = f"SELECT count(*), sum(cast(conv({DIGEST}, 16, 10) AS unsigned)) FROM orders_few"
# With it, every row that both sides have differs.
EVERY_ROW = "--mapping=qty + 1 = qty"


def planted(differences: int) -> Counts:
    """The missing, extra and changed rows that orders.sql makes of that many differences."""
    missing, extra = (differences + 2) // 5, (differences + 1) // 5
    return missing, extra, differences - missing - extra


def counts(measured: Measured) -> Counts:
    report = json.loads(measured.stdout)
    return report["missing"], report["extra"], report["changed"]


def copy(source: Database, table: str, target: Database, key_type: str = "bigint") -> None:
    """Copies a table from PostgreSQL to MariaDB."""
    columns = COLUMNS.replace("paid", "paid::int")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows")
        source.sql(f"\\copy (SELECT {columns} FROM {table} ORDER BY id) TO '{path}'")
        target.sql(
            f"CREATE TABLE {table} (id {key_type} PRIMARY KEY, {MYSQL_COLUMNS}) CHARSET utf8mb4;"
            f"LOAD DATA LOCAL INFILE '{path}' INTO TABLE {table} CHARACTER SET utf8mb4;"
            f"ANALYZE TABLE {table}"
        )


def text_bytes(database: Database, table: str) -> int:
    """The size of a table as `COPY` writes it, judged by a sample of its rows."""
    line = f"octet_length(concat_ws(' ', {COLUMNS})) + 1"
    mean = f"SELECT avg({line}) FROM (TABLE {table} LIMIT 10000) sample"
    return int(database.sql(f"SELECT (count(*) * ({mean}))::bigint FROM {table}"))


def with_text_key(database: Database, table: str) -> None:
    """Makes TABLE_text, a copy of a table whose key is 32 hexadecimal digits."""
    columns = COLUMNS.replace("id", "md5(id::text)", 1)
    database.sql(
        f"CREATE TABLE {table}_text (LIKE {table});"
        f"ALTER TABLE {table}_text ALTER id TYPE varchar(32);"
        f"INSERT INTO {table}_text SELECT {columns} FROM {table};"
        f"ALTER TABLE {table}_text ADD PRIMARY KEY (id); VACUUM (FREEZE, ANALYZE) {table}_text"
    )


def hash_floor(source: Database, target: Database) -> Measured:
    """Both servers at once sum one bare MD5 of each row."""
    one, other = (
        f"echo {shlex.quote(sql)} | {shlex.join(database.client())}"
        for database, sql in [(source, POSTGRES_FLOOR), (target, MYSQL_FLOOR)]
    )
    return measure("sh", "-c", f"{one} & {other} && wait $! || exit 2")

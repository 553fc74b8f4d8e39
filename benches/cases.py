"""The pairs of tables and files in the race, each at any size. With `--keep` each is made once."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from harness import FOLDER, Bench, Database, measure, peer
from orders import EVERY_ROW, Counts, copy, planted, with_text_key

# A URL or a file with its table, for the source and then for the target.
Sides = tuple[str, str, str, str]


@dataclass(frozen=True)
class Case:
    """Two sides, the flags that Concord needs for them, and the right answer."""

    sides: Sides
    rows: int
    expected: Counts
    flags: tuple[str, ...] = ()

    def with_flag(self, flag: str) -> "Case":
        return replace(self, flags=(*self.flags, flag))

    def all_differing(self) -> "Case":
        """The same `orders`, under a mapping by which no row is equal."""
        missing, extra, _ = self.expected
        return replace(self.with_flag(EVERY_ROW), expected=(missing, extra, self.rows - missing))


def files(bench: Bench, rows: int, extension: str) -> Case:
    """Two files of orders, in the format of this extension."""
    source, target = (bench.folder / f"{name}_{rows}.{extension}" for name in ("orders", "few"))
    if not target.exists():
        partial = target.with_stem("partial")
        measure(peer("python"), str(FOLDER / "generate.py"), str(rows), str(source), str(partial))
        partial.rename(target)
    return Case((str(source), "", str(target), ""), rows, planted(100), ("--key=id",))


def csv_files(bench: Bench, rows: int) -> Case:
    return files(bench, 2 * rows, "csv")


def json_lines_files(bench: Bench, rows: int) -> Case:
    return files(bench, rows, "jsonl")


def parquet_files(bench: Bench, rows: int) -> Case:
    return files(bench, 10 * rows, "parquet")


def postgres_tables(bench: Bench, rows: int) -> Case:
    url = orders(bench, rows).url
    return Case((url, "orders", url, "orders_few"), rows, planted(100))


def postgres_one_percent(bench: Bench, rows: int) -> Case:
    url = orders(bench, rows).url
    return Case((url, "orders", url, "orders_many"), rows, planted(rows // 100))


def csv_export(bench: Bench, rows: int) -> Case:
    """A table on PostgreSQL against the CSV file that it has written of `orders_few`."""
    database = orders(bench, rows)
    path = bench.folder / f"export_{rows}.csv"
    if not path.exists():
        partial = path.with_stem("partial")
        database.sql(f"\\copy orders_few TO '{partial}' (FORMAT csv, HEADER)")
        partial.rename(path)
    return Case((database.url, "orders", str(path), ""), rows, planted(100))


def two_engines(bench: Bench, rows: int) -> Case:
    sides = (orders(bench, rows).url, "orders", on_mariadb(bench, rows, "orders_few"), "orders_few")
    return Case(sides, rows, planted(100))


def two_engines_one_percent(bench: Bench, rows: int) -> Case:
    target = on_mariadb(bench, rows, "orders_many")
    return Case(
        (orders(bench, rows).url, "orders", target, "orders_many"), rows, planted(rows // 100)
    )


def two_engines_all_differing(bench: Bench, rows: int) -> Case:
    return two_engines(bench, rows).all_differing()


def text_key(bench: Bench, rows: int) -> Case:
    source = orders(bench, rows)
    once(source, "orders_text", lambda _: with_text_key(source, "orders"))
    once(source, "orders_few_text", lambda _: with_text_key(source, "orders_few"))
    target = on_mariadb(bench, rows, "orders_few_text", "varchar(32)")
    return Case((source.url, "orders_text", target, "orders_few_text"), rows, planted(100))


def composite_key(bench: Bench, rows: int) -> Case:
    """Half of the rows under the key `(tenant_id, id)`, with three tenants. Ten have changed."""
    rows //= 2
    step = rows // 10
    database = bench.kept_database("postgres", f"tenants_{rows}")

    def load(table: str) -> None:
        change = f"(g % {step} = 0 AND g <= {10 * step})::int" if table == "copy" else "0"
        database.sql(
            f"""CREATE TABLE {table} AS SELECT g % 3 AS tenant_id, g::bigint AS id,
              (g / 100.0 + {change})::numeric(12,2) AS amount, 'Item ' || md5(g::text) AS descr
            FROM generate_series(1, {rows}) g;
            ALTER TABLE {table} ADD PRIMARY KEY (tenant_id, id); VACUUM (FREEZE, ANALYZE) {table}"""
        )

    for table in "original", "copy":
        once(database, table, load)
    return Case((database.url, "original", database.url, "copy"), rows, (0, 0, 10))


def json_documents(bench: Bench, rows: int) -> Case:
    """A tenth of the rows, with equal JSON whose keys are in another order on MariaDB."""
    rows //= 10
    source = bench.kept_database("postgres", f"json_{rows}")
    target = bench.kept_database("mysql", f"json_{rows}")
    on_postgres = f"""CREATE TABLE documents AS SELECT g AS id, repeat(md5(g::text), 8) AS body,
          jsonb_build_object('a', g, 'b', 'item ' || g) AS document
        FROM generate_series(1, {rows}) g;
        ALTER TABLE documents ADD PRIMARY KEY (id); VACUUM (FREEZE, ANALYZE) documents"""
    on_mysql = f"""CREATE TABLE documents (id int PRIMARY KEY, body text, document json);
        INSERT INTO documents SELECT seq, repeat(md5(seq), 8),
          json_object('b', concat('item ', seq), 'a', seq) FROM seq_1_to_{rows};
        ANALYZE TABLE documents"""
    once(source, "documents", lambda _: source.sql(on_postgres))
    once(target, "documents", lambda _: target.sql(on_mysql))
    return Case((source.url, "documents", target.url, "documents"), rows, (0, 0, 0))


def orders(bench: Bench, rows: int) -> Database:
    """The tables of orders.sql on PostgreSQL."""
    database = bench.kept_database("postgres", f"orders_{rows}")
    script = f"\\set rows {rows}\n{(FOLDER / 'orders.sql').read_text()}"
    once(database, "orders, orders_few, orders_many", lambda _: database.sql(script))
    return database


def on_mariadb(bench: Bench, rows: int, table: str, key_type: str = "bigint") -> str:
    """The URL of a database that has a copy of one of those tables."""
    target = bench.kept_database("mysql", f"orders_{rows}")
    once(target, table, lambda _: copy(orders(bench, rows), table, target, key_type))
    return target.url


def once(database: Database, tables: str, load: Callable[[str], object]) -> None:
    """Calls `load(tables)`, unless an earlier call has got to its end."""
    database.sql("CREATE TABLE IF NOT EXISTS loaded (tables text)")
    if not database.sql(f"SELECT 1 FROM loaded WHERE tables = '{tables}'"):
        database.sql(f"DROP TABLE IF EXISTS {tables}")
        load(tables)
        database.sql(f"INSERT INTO loaded VALUES ('{tables}')")
